"""Every option of the command, by subject, as `--help` lists them."""

from argparse import BooleanOptionalAction
from collections.abc import Collection
from pathlib import Path
from typing import Any

TASKS = {
    "binary": "Two classes, from a score or a predicted label",
    "multiclass": "Several classes, from a score for each or a predicted label",
    "multilabel": "Several labels a row, from a score for each",
    "regression": "Numbers",
    "cluster": "Clusters, from the distance to each centroid or a cluster's id",
    "ranking": "The order of each query's rows, from a score",
    "anomaly": "Rare positives, from a score that is higher for them",
}


class Option:
    """A flag, the name of its value (None for a switch), its help, its tasks, and settings for argparse."""

    def __init__(
        self, flag: str, value: str | None, text: str, tasks: Collection[str] = TASKS, **settings: Any
    ) -> None:
        self.flag, self.takes_value, self.tasks = flag, value is not None, tasks
        usual = {"action": "store_true"} if value is None else {"metavar": value}
        self.settings: dict[str, Any] = {"help": text.replace("%", "%%"), **usual, **settings}


def several(flag: str, value: str, text: str) -> Option:
    return Option(flag, value, text, action="append", default=[])


def choice(flag: str, choices: str, text: str, tasks: Collection[str] = TASKS, **settings: Any) -> Option:
    return Option(flag, choices, text, tasks, choices=choices.split("|"), **settings)


CLASSIFYING = "binary", "multiclass", "multilabel"
WITH_CLASSES = "binary", "anomaly", "multiclass", "cluster"  # the tasks in which a row has one class
BINARY, RANKING = ("binary",), ("ranking",)

COLUMNS = [
    several("--y-true", "COLUMN", "The labels or targets. A column is a name, a.b for a field, or a number."),
    several("--y-pred", "COLUMN", "The predictions. A matrix is a,b,c or 'p_*' or a column of lists."),
    Option("--sample-weight", "COLUMN", "The rows' weights."),
    Option("--query", "COLUMN", "The query that each row belongs to.", RANKING),
    Option("--labels", "FILE", "Take the labels from this file, matched by --on."),
    several("--on", "COLUMN", "The id that both files have. Repeatable."),
    choice("--nan-policy", "raise|omit", "Stop at a missing value, or skip its row."),
]
OF_THE_TASK = [
    Option("--threshold", "X", "A score above this is positive.", ("binary", "multilabel"), type=float),
    Option("--pos-label", "LABEL", "The positive label.", ("binary", "anomaly")),
    Option("--classes", "A,B,C", "The class of each score, in order.", ("binary", "multiclass")),
    Option(
        "--logits",
        None,
        "Scores are log-odds, or stand as they are.",
        CLASSIFYING,
        action=BooleanOptionalAction,
    ),
    Option("--uncalibrated", None, "The scores have any range. It needs --threshold.", BINARY),
    Option(
        "--predicted-labels",
        None,
        "The predictions are labels, should the first rows not show it.",
        ("binary", "multiclass", "cluster"),
    ),
    Option("--top-k", "K", "Add top-k accuracy.", ("multiclass",), type=int),
    choice("--loss", "squared|absolute", "The loss to average.", ("regression",)),
    Option("--normalization", "NAME", "Of NMI: arithmetic, geometric, min, max or labels.", ("cluster",)),
    Option("--k", "K", "The depth of a ranking, or false alarms allowed.", ("ranking", "anomaly"), type=int),
    Option("--p", "RATE", "The false-alarm rate allowed.", ("anomaly",), type=float),
    Option("--gains", "NAME", "linear, exponential, or a gain for each label, as in 0,1,3.", RANKING),
    Option("--base", "X", "The base of the discount's logarithm.", RANKING, type=float),
    choice("--ties", "average|worst", "How tied scores count.", RANKING),
    choice("--empty", "zero|skip", "How queries with nothing relevant count.", RANKING),
    Option("--query-runs", None, "Each run of adjacent rows with one id is a query.", RANKING),
]
TZ = Option("--tz", "ZONE", "Use this zone's days, weeks and months, as in Europe/Berlin.")
GROUPS = [
    several("--by", "COLUMN", "Report each value of this column apart. Repeatable."),
    Option("--time", "COLUMN", "The rows' times, for --window."),
    Option("--window", "DURATION", "Report each window of this length apart, as in 1h, 1d or 1mo."),
    Option("--step", "DURATION", "Start a window this often, so that they overlap."),
    TZ,
    Option("--max-groups", "N", "Refuse more groups than this.", type=int, default=1_000_000),
]
SELECTION = [
    several("--where", "KEY=VALUE", "Keep only this group. Repeatable."),
    Option("--start", "TIME", "Keep the windows that start at this time or later, as in 2025-03-01."),
    Option("--end", "TIME", "Keep the windows that start before this time."),
    several("--by", "KEY", "Keep only this key apart, and pool the other keys and the windows. Repeatable."),
    Option("--window", "DURATION", "Pool the windows into these longer ones, as in 1d or 1mo."),
    TZ,
    Option("--total", None, "Pool all groups and, without --window, all windows."),
]
METRICS = several("--metrics", "NAMES", "Show these, as in auc,mcc. `aggregators metrics` lists them.")
FORMAT = choice("--format", "table|json|csv|prometheus", "How to write the result.", default="table")
OUTPUT = Option("--output", "FILE", "Replace this file with the result, instead of printing it.", type=Path)
HTML = Option("--html", "FILE", "Also write a self-contained page with plots.", type=Path)
INTERVAL = Option("--interval", "LEVEL", "Add confidence intervals, as in 0.95.", type=float)
RESULTS = [METRICS, INTERVAL, FORMAT, OUTPUT, HTML]
MIN_ROWS = Option("--min-rows", "N", "Pass over groups and windows with fewer rows.", type=int, default=0)
GATES = [several("--require", "CONDITION", 'Exit with 1 unless it holds, as in "auc>=0.8".'), MIN_ROWS]
SAVE = Option("--save", "STATE", "Save the state, for merge, diff or Python.", type=Path)
OVERLAP = Option("--allow-overlap", None, "Count inputs that look like the same rows as different rows.")
LIVE = [
    SAVE,
    Option("--resume", None, "Go on from the state named by --save, if there is one."),
    Option("--every", "DURATION", "Show and save updated values this often, as in 5s."),
    Option("--lateness", "DURATION", "Close and free a window once the rows are this far past its end."),
    Option("--max-jump", "DURATION", "Trust a time at most this far ahead, so that windows close at once."),
    Option("--archive", "FOLDER", "Save the windows that close as states in this folder.", type=Path),
    Option("--skip-bad-lines", None, "Skip and count lines that cannot be read, such as torn ones."),
    Option("--fixed-memory", None, "Sketch the scores, so AUC is approximate.", TASKS.keys() - {"ranking"}),
]
READING = [
    Option("--encoding", "NAME", "The text's encoding, if not UTF-8.", default="utf-8"),
    choice("--decimal", ".|,", "The decimal mark, where it is in doubt."),
    Option("--time-format", "FORM", "dmy, mdy, s, ms, us, ns, excel, or a pattern such as %Y%m%d."),
    Option("--local-times", None, "Times without an offset are in the zone of --tz, not in UTC."),
    Option("--sheet", "NAME", "The workbook's sheet, where several have the columns."),
    Option("--no-header", None, "The first line is a row. Give the columns by number."),
    Option("--jobs", "N", "Threads that parse; by default the cores, up to 4.", type=int),
]
MLNET = [
    choice("--convention", "default|mlnet", "Whose names and definitions to use.", default="default"),
    Option("--probability", "COLUMN", "The calibrated scores.", BINARY),
    Option("--threshold-probability", None, "Apply --threshold to the probability.", BINARY),
]
COMPARE = several("--compare", "COLUMN", "Test --y-pred against another model's predictions.")

BY_COMMAND: dict[str, dict[str, list[Option]]] = {
    "evaluate": {
        "Columns": COLUMNS,
        "This task": OF_THE_TASK,
        "Groups and windows": GROUPS,
        "Results": [*RESULTS, COMPARE],
        "Gates": GATES,
        "Saving, and live pipes": LIVE,
        "Reading files": READING,
        "ML.NET": MLNET,
    },
    "merge": {"Groups and windows": SELECTION, "Results": RESULTS, "Gates": GATES, "Saving": [SAVE, OVERLAP]},
    "diff": {
        "The test": [
            several("--metrics", "NAMES", "Test these, as in auc,log_loss."),
            Option("--level", "LEVEL", "The confidence, over all lines together.", type=float, default=0.95),
            MIN_ROWS,
        ],
        "Groups and windows of CURRENT (--where also applies to BASELINE)": SELECTION,
        "Results": [choice("--format", "table|json|csv", "How to write it.", default="table"), OUTPUT, HTML],
        "Saved states": [OVERLAP],
    },
    "metrics": {},
}
