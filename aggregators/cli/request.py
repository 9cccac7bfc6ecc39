"""What `evaluate` was asked to do, and the aggregator that does it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import aggregators as ag
from aggregators.cli import catalogue, names
from aggregators.cli.errors import Problem, flag, reworded
from aggregators.cli.readers import ReadOptions
from aggregators.cli.rows import mlnet
from aggregators.cli.rows.times import DAY_ORDERS, MICROSECONDS
from aggregators.cli.rows.values import BOOLEANS
from aggregators.inputs.column_types import SCORES_HINT
from aggregators.reports.mlnet import COLUMNS as MLNET_COLUMNS

Roles = dict[str, list[str]]  # from each role, such as y_pred, to the names of its columns

ROLES = "y_true", "y_pred", "compare", "by", "on", "sample_weight", "query", "time", "probability"
REPORT_OPTIONS = "threshold pos_label logits classes top_k loss normalization k p gains base ties empty"
NEEDS = {  # options that mean nothing without others
    "step": ["window"],
    "tz": ["window"],
    "time_format": ["window"],
    "local_times": ["tz"],
    "lateness": ["window", "every"],
    "max_jump": ["lateness"],
    "archive": ["lateness", "save"],
    "resume": ["save"],
    "labels": ["on"],
    "on": ["labels"],
}


class Request:
    """The arguments as `given`, and the report's `options` that follow from them."""

    def __init__(self, given: Namespace) -> None:
        self.given, self.task = given, given.task
        self.is_mlnet = given.convention == "mlnet"
        self.is_ongoing = bool(given.every or given.resume)  # whether the input may still be growing
        self._check()
        typed = {role: getattr(given, role) or [] for role in ROLES}
        self.typed: Roles = {role: [each] if isinstance(each, str) else each for role, each in typed.items()}
        self.options = _report_options(given)
        self.predicts_labels: bool = given.predicted_labels
        self.says_scores = self.is_mlnet or bool(self.options.keys() & {"logits", "calibrated", "threshold"})
        self.labels_are_names = self.task == "cluster" or str in map(type, self.named_labels)
        self.binary_labels: list[Any] = []  # the only two that count, where bad lines are skipped
        self.reading = ReadOptions(
            given.encoding, given.sheet, given.no_header, given.skip_bad_lines, bool(given.save)
        )

    def _check(self) -> None:
        given = self.given
        if bool(given.time) != bool(given.window):
            raise Problem("--time and --window go together, as in --time created --window 1h")
        for option, needed in NEEDS.items():
            if getattr(given, option) and (absent := [each for each in needed if not getattr(given, each)]):
                raise Problem(f"{flag(option)} needs {' and '.join(map(flag, absent))}")
        for option in "every", "resume", "skip_bad_lines", "query_runs":
            if given.labels and getattr(given, option):
                raise Problem(f"--labels reads both files before it counts, so it has no {flag(option)}")
        if given.lateness and given.save and not given.archive:
            raise Problem("closed windows leave the state of --save; name a folder for them with --archive")
        if given.probability and not self.is_mlnet:
            raise Problem("--probability is for the binary task with --convention mlnet")
        if given.jobs is not None and not 1 <= given.jobs <= 256:
            raise Problem(f"--jobs must be from 1 to 256, not {given.jobs}")
        forms = [*DAY_ORDERS, *MICROSECONDS]
        if given.time_format and "%" not in given.time_format and given.time_format not in forms:
            raise Problem(f"--time-format takes {', '.join(forms)}, or a pattern such as %Y%m%d")
        try:
            "".encode(given.encoding)
        except LookupError:
            raise Problem(
                f"--encoding {given.encoding!r} is unknown; try cp1252, latin-1 or utf-16"
            ) from None

    @property
    def named_labels(self) -> list[Any]:
        return [*self.options.get("classes", ()), *filter(None, [self.options.get("pos_label")])]

    def usual_name(self, role: str) -> str | None:
        """The column that plays a role if none is named."""
        if role == "probability":
            return mlnet.PROBABILITY if self.is_mlnet and self.task == "binary" else None
        if role not in MLNET_COLUMNS or (role == "query" and self.task != "ranking"):
            return None
        return MLNET_COLUMNS[role] if self.is_mlnet else role

    def roles(self, typed: Roles, header: Sequence[str]) -> Roles:
        """The columns that these arguments stand for in a file with this header. Some may not be in it."""
        needed = {"y_true"} if self.task != "cluster" or self.given.labels else set()
        needed |= (
            {"y_pred", "query", "probability"} if self.given.threshold_probability else {"y_pred", "query"}
        )
        arguments = {}
        for role, each in typed.items():
            usual = self.usual_name(role)
            is_used = usual and (role in needed or names.fold(usual) in map(names.fold, header))
            if each or is_used:
                arguments[role] = each or [str(usual)]
        roles = {}
        for role, each in arguments.items():
            others = [name for other in arguments.keys() - {role, "by"} for name in arguments[other]]
            roles[role] = [name for argument in each for name in names.expand(argument, header, others)]
        return roles

    def aggregator(self, roles: Roles, also: Sequence[str]) -> ag.Aggregator:
        """The report with its wrappers. `also` may name metrics of the catalogue to add to it."""
        given = self.given
        columns: dict[str, Any] = {role: each[0] if len(each) == 1 else each for role, each in roles.items()}
        by, time, other, probability = (
            columns.pop(r, None) for r in ("by", "time", "compare", "probability")
        )
        options: dict[str, Any] = self.options | {"columns": columns, "nan_policy": given.nan_policy}
        if self.is_mlnet and self.task == "binary" and (other or not probability):
            options["calibrated"] = False
        # The other reports tell labels by their shape, and so merge with those that Python makes by default.
        if given.predicted_labels or (self.predicts_labels and self.task == "binary"):
            options["predicted_labels"] = True
        ours = columns.pop("y_pred") if other else ""
        try:
            agg: ag.Aggregator = self._report(options, also)
            if other:
                agg = ag.Compare(agg, ours, other, sequential=bool(given.every))
            if given.window:
                closing = {"lateness": given.lateness, "max_jump": given.max_jump}
                agg = ag.Windowed(agg, given.window, given.step, time, tz=given.tz, **closing)
            return ag.GroupBy(agg, by, max_groups=given.max_groups) if by else agg
        except (TypeError, ValueError) as error:
            if unknown := re.search(r"has no option '(\w+)'", str(error)):
                under = " under --convention mlnet" if self.is_mlnet else ""
                raise Problem(f"{flag(unknown[1])} is not an option of the {self.task} task{under}") from None
            raise Problem(self.reworded(str(error))) from None

    def _report(self, options: dict[str, Any], also: Sequence[str]) -> ag.Report:
        report = catalogue.extended(ag.report(self.task, self.given.convention, **options), also)
        members = (node.aggregator for node in report._plan.tree.members.values())
        if self.given.fixed_memory and any("buffer" in member.options() for member in members):
            return report._but(settings={**(report.settings or {}), "buffer": ag.Sketch()})
        return report

    def reworded(self, message: str) -> str:
        """A message of the library's, naming only options that this task has."""
        logits = "for log-odds pass logits=True"
        if self.is_mlnet:
            particular = {logits: "correct it"}
        elif self.task == "binary":
            particular = {logits: "pass --logits for log-odds, or --uncalibrated for other scores"}
            particular["or logits=False to take"] = "or --no-logits, --uncalibrated and a --threshold to take"
        elif self.task == "multiclass":
            particular = {logits: "pass --logits for log-odds, or --no-logits for other scores"}
        else:
            particular = {}
        if self.task == "multiclass":
            particular["k must"] = "--top-k must"
        if self.task != "multilabel":
            particular[SCORES_HINT] = "correct it, or check that the column holds labels"
        return reworded(message, particular)


def _report_options(given: Namespace) -> dict[str, Any]:
    options = {name: value for name in REPORT_OPTIONS.split() if (value := getattr(given, name)) is not None}
    if given.uncalibrated or (given.task == "multiclass" and given.logits is False):
        options["calibrated"] = False
    if given.threshold_probability:
        options["use_raw_score"] = False
    if "classes" in options:
        options["classes"] = _labels(options["classes"].split(","))
    if "pos_label" in options:
        options["pos_label"] = _label(options["pos_label"])
    if re.search(r"\d", options.get("gains", "")):
        options["gains"] = [_label(gain) for gain in options["gains"].split(",")]
    return options


def _labels(spellings: Sequence[str]) -> list[Any]:
    """Numbers if all are, as they would be read from a file; otherwise names."""
    texts = [names.composed(text) for text in spellings]
    numerals = [BOOLEANS.get(text.lower(), text) for text in texts]
    if not all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", numeral) for numeral in numerals):
        return texts
    return [float(numeral) if "." in numeral else int(numeral) for numeral in numerals]


def _label(spelling: str) -> Any:
    return _labels([spelling])[0]
