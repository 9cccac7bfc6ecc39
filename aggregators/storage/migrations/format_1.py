"""Format 1 listed states, widths and seen labels in the order in which they were declared, without names.

To name them, the aggregator is planned again with each report's members as they were then.
"""

from collections.abc import Callable, Sequence
from typing import Any

from aggregators.core.aggregator import Aggregator
from aggregators.core.plan import Plan
from aggregators.inputs.binding import MAX_WIDTH
from aggregators.reports import Report
from aggregators.states.base import State
from aggregators.states.dump_reader import DumpReader, require
from aggregators.storage.migrations import steps
from aggregators.storage.migrations.steps import Dump

# The classes of each report's members, in the order in which they declared their states.
_MEMBERS = {
    "default binary": """Accuracy AUC AUPRC AveragePrecision ConfusionMatrix Entropy F1 LogLoss
        LogLossReduction NegativePrecision NegativeRecall Precision Recall""",
    "default multiclass": """Accuracy Recall ConfusionMatrix F1 LogLoss LogLossReduction BalancedAccuracy
        TopKAccuracy""",
    "default multilabel": "Accuracy F1",
    "default regression": "MeanLoss MAE MSE R2 RMSE",
    "default cluster": "AvgMinScore NMI",
    "default ranking": "DCG NDCG",
    "default anomaly": """AUC DetectionRateAtFPR DetectionRateAtK DetectionRateAtNumAnomalies NumAnomalies
        ThresholdAtFPR ThresholdAtK ThresholdAtNumAnomalies""",
    "mlnet binary": """AUC AUPRC Accuracy F1 LogLoss LogLossReduction NegativePrecision NegativeRecall
        Precision Recall Entropy""",
    "mlnet multiclass": "ClassLogLoss BalancedAccuracy Accuracy LogLoss LogLossReduction TopKAccuracy",
    "mlnet regression": "MAE MSE MeanLoss R2 RMSE",
    "mlnet cluster": "AvgMinScore NMI",
    "mlnet ranking": "DCG NDCG",
    "mlnet anomaly": """AUC DetectionRateAtK DetectionRateAtNumAnomalies DetectionRateAtFPR NumAnomalies
        ThresholdAtK ThresholdAtNumAnomalies ThresholdAtFPR""",
}

# An entry that only one state's dump had, and that state. "Stores" stands for both Scores and Values.
STATE_NAMES = {
    "sums": "Sums",
    "greatest": "Maximum",
    "residue": "Moments",
    "products": "CoMoments",
    "weighted": "LabelTable",
    "stores": "Stores",
    "tags": "Tagged",
    "queries": "Queries",
    "measures": "Queries",
    "keys": "Keyed",
    "late": "Windows",
    "newest": "Decay",
    "logs": "Recent",
    "whole": "Resampled",
}
_REMEMBERING = {"Binary", "Label", "LabelLike", "Time"}  # the column types that kept what they had seen


class Format1Report(Report):
    """A report with the members that it had in format 1, under names that sort in that order."""

    def _members(self) -> dict[str, Aggregator]:
        order = _MEMBERS[f"{self.convention} {self.task}"].split()
        return {
            f"{order.index(type(member).__name__):02} {name}": member
            for name, member in super()._members().items()
            if type(member).__name__ in order
        }


def upgraded(description: Any, dump: Dump, build: Callable[[Any], Aggregator]) -> tuple[Any, Dump]:
    """Today's description and dump for those of format 1. `build` makes an aggregator from a description."""
    sources = build(_described(description, 0, Format1Report))._plan.sources
    saved = list(zip(sources, dump.get("matched", dump).get("widths", ()), strict=False))
    true, width = (
        max((int(n) for source, n in saved if source.role == role), default=0)
        for role in ("y_true", "y_pred")
    )
    width = 0 if true else width
    old = build(_described(description, width, Format1Report))
    step = steps.AGGREGATORS.get(type(old).__name__)
    return _described(description, width, Report), step(dump, old) if step else upgraded_accumulator(
        dump, old._plan
    )


def _described(node: Any, width: int, report: type) -> Any:
    """The JSON of classes and options, brought up to date, with this class for the reports."""
    match node:
        case {"$object": ["aggregators", str(name), dict(options)]}:
            options = _described(options, width, report)
            if name in steps.OPTIONS:
                options = steps.OPTIONS[name](options)
            if name in steps.OPTIONS_BY_WIDTH:
                options = steps.OPTIONS_BY_WIDTH[name](options, width)
            return {"$object": ["aggregators", report.__name__ if name == "Report" else name, options]}
        case dict():
            return {key: _described(value, width, report) for key, value in node.items()}
        case list():
            return [_described(value, width, report) for value in node]
    return node


def upgraded_accumulator(dump: Dump, blank: Plan) -> Dump:
    saved = DumpReader(dump)
    if not saved.has("bank"):
        return dump
    widths = saved.array("widths", "i", (None,), 0, MAX_WIDTH).tolist()
    require(len(widths) == len(blank.sources) and 1 not in widths, "the widths do not fit the columns")
    plan = blank.for_widths(widths)
    memories = [name for name in plan.memory_names if name[-1] in _REMEMBERING]
    seen = zip(memories, saved.parts("seen", len(memories)), strict=True)
    return {
        "skipped": saved.count("skipped"),
        "widths": {
            (source.role, source.name): width for source, width in zip(plan.sources, widths, strict=True)
        },
        "categories": [],
        "seen": [{"of": name, "labels": part.labels("labels")} for name, part in seen],
        "states": _upgraded_set(dump["bank"], plan.layout),
    }


def _upgraded_set(dump: Dump, layout: Sequence[State]) -> Dump:
    parts = DumpReader(dump).parts("states", len(layout))
    return dump | {"states": list(map(_upgraded_state, (part.entries for part in parts), layout))}


def _upgraded_state(dump: Dump, state: State) -> Dump:
    name = next((STATE_NAMES[entry] for entry in dump if entry in STATE_NAMES), "")
    inner = state.children
    if name == "Keyed":
        dump = dump | {"inner": _upgraded_set(dump["inner"], inner)}
    elif name in ("Windows", "Decay"):
        dump = dump | {"cells": dump["cells"] | {"inner": _upgraded_set(dump["cells"]["inner"], inner)}}
    elif name == "Resampled":
        exact, approximate = ([each for each in inner if each.approximate == so] for so in (False, True))
        dump = dump | {
            "whole": _upgraded_set(dump["whole"], inner),
            "parts": _upgraded_set(dump["parts"], exact),
            "copies": [_upgraded_set(copy, approximate) for copy in dump["copies"]],
        }
    data = steps.STATES[name](dump, state) if name in steps.STATES else dump
    return {"serves": list(state.serves), "data": data}
