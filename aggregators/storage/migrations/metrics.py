"""Steps from format 1 for the metrics' options. Each keeps the meaning under which the rows were counted."""

from functools import partial

from aggregators.storage.migrations.steps import Dump, for_options, for_options_by_width

_CURVES = "ROCCurve", "PRCurve", "DETCurve", "ConfusionAtThresholds", "MetricAtThresholds"


def _both_of_two_columns(options: Dump, width: int, usual_average: str | None) -> Dump:
    """Two columns of scores were two classes like any others."""
    changed = width == 2 and options.get("average") == usual_average and options.get("multi_class") != "ovo"
    return options | {"both_classes": changed}


for _name in "AUC", "AUPRC", "AveragePrecision":
    for_options_by_width(_name)(partial(_both_of_two_columns, usual_average="macro"))
for _name in *_CURVES, "CalibrationCurve", "CalibrationError":
    for_options_by_width(_name)(partial(_both_of_two_columns, usual_average=None))


@for_options("CohenKappa")
def _text_in_alphabetical_order(options: Dump) -> Dump:
    return options | {"alphabetical": bool(options.get("weights")) and not options.get("classes")}
