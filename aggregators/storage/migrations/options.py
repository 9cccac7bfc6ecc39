"""Steps from format 1 for options. Each keeps the meaning under which the rows were counted."""

from aggregators.storage.tree import Dump

_NUMBERED = {"$tuple": [0, 1]}
_AREAS = "AUC", "AUPRC", "AveragePrecision"
_CURVES = "ROCCurve", "PRCurve", "DETCurve", "ConfusionAtThresholds", "MetricAtThresholds"


def upgraded_options(name: str, options: Dump, width: int) -> Dump:
    """The options of the class `name`, in their JSON form. `width` is the number of class scores a row."""
    if name in (*_AREAS, *_CURVES, "CalibrationCurve", "CalibrationError"):
        return options | {"both_classes": width == 2 and _would_read_positive_class(name, options)}
    if name == "CohenKappa":  # text labels were taken in alphabetical order
        return options | {"alphabetical": bool(options.get("weights")) and not options.get("classes")}
    if name == "Decayed":  # the default was 0; with today's, it merges with what the same program makes now
        return {option: value for option, value in options.items() if (option, value) != ("max_strays", 0)}
    return options


def _would_read_positive_class(name: str, options: Dump) -> bool:
    """Whether these options now take two columns for one binary score. Format 1 took them for two classes."""
    usual_average = "macro" if name in _AREAS else None
    has_positive = (
        options.get("pos_label") is not None or 1 in (options.get("classes") or _NUMBERED)["$tuple"]
    )
    needs_none = name in _CURVES or (name == "AUC" and options.get("max_fpr") in (None, 1))
    is_binary = options.get("average") == usual_average and options.get("multi_class") != "ovo"
    return is_binary and (has_positive or not needs_none)
