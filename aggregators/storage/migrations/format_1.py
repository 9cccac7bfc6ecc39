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
from aggregators.storage.migrations import decay, ranking, rolling, scores, time
from aggregators.storage.tree import Dump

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
_STATE_NAMES = {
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
# For the states that have changed since. The states inside a dump are upgraded before it.
_STEPS: dict[str, Callable[[Dump, Any], Dump]] = {
    "Decay": decay.upgraded_decay,
    "Queries": ranking.upgraded_queries,
    "Recent": rolling.upgraded_recent,
    "Stores": scores.upgraded_stores,
    "Windows": time.upgraded_windows,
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
    name = next((_STATE_NAMES[entry] for entry in dump if entry in _STATE_NAMES), "")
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
    data = _STEPS[name](dump, state) if name in _STEPS else dump
    return {"serves": list(state.serves), "data": data}
