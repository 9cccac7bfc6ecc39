"""Steps from format 1 for the metrics' options. Each keeps the meaning under which the rows were counted."""

from functools import partial

from aggregators.storage.migrations.steps import Dump, for_options, for_options_by_width

_NUMBERED = {"$tuple": [0, 1]}
_AREAS = "AUC", "AUPRC", "AveragePrecision"
_CURVES = "ROCCurve", "PRCurve", "DETCurve", "ConfusionAtThresholds", "MetricAtThresholds"


def _both_of_two_columns(options: Dump, width: int, name: str) -> Dump:
    """Two columns of scores were two classes like any others. Where they still are, nothing changes."""
    usual_average = "macro" if name in _AREAS else None
    has_positive = (
        options.get("pos_label") is not None or 1 in (options.get("classes") or _NUMBERED)["$tuple"]
    )
    needs_none = name in _CURVES or (name == "AUC" and options.get("max_fpr") in (None, 1))
    is_binary = options.get("average") == usual_average and options.get("multi_class") != "ovo"
    return options | {"both_classes": width == 2 and is_binary and (has_positive or not needs_none)}


for _name in *_AREAS, *_CURVES, "CalibrationCurve", "CalibrationError":
    for_options_by_width(_name)(partial(_both_of_two_columns, name=_name))


@for_options("CohenKappa")
def _text_in_alphabetical_order(options: Dump) -> Dump:
    return options | {"alphabetical": bool(options.get("weights")) and not options.get("classes")}
