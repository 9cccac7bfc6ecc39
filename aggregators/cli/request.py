"""What `evaluate` was asked to do, and the aggregator that does it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import aggregators as ag
from aggregators.cli import catalogue, names
from aggregators.cli.errors import Problem, flag, quoted, reworded, say
from aggregators.cli.readers import ReadOptions
from aggregators.cli.rows import mlnet
from aggregators.cli.rows.times import DAY_ORDERS, MICROSECONDS
from aggregators.cli.rows.values import BOOLEANS
from aggregators.inputs.column_types import SCORES_HINT
from aggregators.reports.mlnet import COLUMNS as MLNET_COLUMNS

Roles = dict[str, list[str]]  # from each role, such as y_pred, to the names of its columns

ROLES = "y_true", "y_pred", "compare", "by", "on", "sample_weight", "query", "time", "probability"
REPORT_OPTIONS = "threshold pos_label logits classes top_k loss normalization k p gains base ties empty"
MANY_SCORES = 20  # distinct ones, which would hardly all lie on one side of 0.5 by chance
NEEDS = {
    "step": "window",
    "tz": "window",
    "time_format": "window",
    "lateness": "window",
    "local_times": "tz",
    "archive": "lateness",
    "resume": "save",
    "labels": "on",
    "on": "labels",
}


class Request:
    """The arguments as `given`, and the report's `options` that follow from them."""

    def __init__(self, given: Namespace) -> None:
        self.given, self.task = given, given.task
        self.is_mlnet = given.convention == "mlnet"
        self._check()
        typed = {role: getattr(given, role) or [] for role in ROLES}
        self.typed: Roles = {role: [each] if isinstance(each, str) else each for role, each in typed.items()}
        self.options = _report_options(given)
        self.predicts_labels: bool = given.predicted_labels
        self.says_scores = self.is_mlnet or bool(self.options.keys() & {"logits", "calibrated", "threshold"})
        self.labels_are_names = self.task == "cluster" or str in map(type, self.named_labels)
        self.reading = ReadOptions(
            given.encoding, given.sheet, given.no_header, given.skip_bad_lines, bool(given.save)
        )

    def _check(self) -> None:
        given = self.given
        if bool(given.time) != bool(given.window):
            raise Problem("--time and --window go together, as in --time created --window 1h")
        for option, needed in [*NEEDS.items(), ("lateness", "every"), ("archive", "save")]:
            if getattr(given, option) and not getattr(given, needed):
                raise Problem(f"{flag(option)} needs {flag(needed)}")
        for option in "every", "resume", "skip_bad_lines", "query_runs":
            if given.labels and getattr(given, option):
                raise Problem(
                    f"--labels reads both files whole before it counts, so it has no {flag(option)}"
                )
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
        needed |= {"y_pred", "query", *["probability"] * self.given.threshold_probability}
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

    def learn_classes(self, true: set[float | str], scores: Sequence[str]) -> None:
        """Where the labels are names, the names of the columns of scores may list the classes."""
        labels = [label for label in true if isinstance(label, str)]
        is_wanted = self.task == "multiclass" or (self.task == "binary" and "pos_label" in self.options)
        if not is_wanted or "classes" in self.options or len(scores) < 2 or not 0 < len(labels) == len(true):
            return
        if classes := names.classes_named_in(scores, labels):
            positive = self.options.get("pos_label", "")
            self.options["classes"] = [
                positive if names.fold(c) == names.fold(str(positive)) else c for c in classes
            ]
            self.labels_are_names = True

    def learn_from_first_rows(self, true: set[float | str], predicted: set[float | str]) -> None:
        """Tell predicted labels from scores, by the distinct values in one column of each."""
        if not predicted or self.task not in ("binary", "multiclass", "cluster"):
            return
        if not (self.predicts_labels or self.says_scores):
            self.predicts_labels = self.task != "binary" or self._are_binary_labels(true, predicted)
        fractions = (each for each in predicted if isinstance(each, float) and not each.is_integer())
        if self.task != "binary" and any(fractions):
            each = "score for each class" if self.task == "multiclass" else "distance to each centroid"
            cause = "the predictions are one column of fractions, which are no labels"
            raise Problem(f"{cause}; name several columns, or a list, with a {each}")
        if self.task == "cluster" and not (true or self.typed["y_true"]):
            raise Problem("clusters' ids can only be compared with labels; name those with --y-true")
        if self.task == "binary":
            self._check_binary_values(true, predicted)
        if self.predicts_labels and not self.named_labels:
            self.labels_are_names |= any(isinstance(value, str) for value in true | predicted)
            if self.task == "multiclass" and true:
                _refuse_other_spellings(true, predicted)

    def _check_binary_values(self, true: set[float | str], predicted: set[float | str]) -> None:
        scores = [each for each in predicted if isinstance(each, float)]
        if not scores and true and len(predicted) + len(true) > 2 and not self.named_labels:
            _refuse_other_spellings(true, predicted)
            cause = f"the labels are names, such as {quoted(min(true, key=str))}"
            raise Problem(f"{cause}; pass --pos-label to say which is positive")
        are_high = len(scores) >= MANY_SCORES and 0.5 <= min(scores) <= max(scores) <= 1
        if are_high and len(true) == 2 and not self.says_scores:
            cause = "none of the first scores is below 0.5"  # as from Hugging Face's pipelines, or PyCaret
            say(f"{cause}; if they are the confidence in a predicted label, give that label to --y-pred")

    def _are_binary_labels(self, true: set[float | str], predicted: set[float | str]) -> bool:
        """0 and 1 mean the same as labels and as scores. Read as scores, later rows may be either."""
        if all(isinstance(value, str) for value in true | predicted):
            return True
        positive = self.options.get("pos_label", 1)
        known = true | {positive}
        if positive == 1 and true <= {0, 1}:
            return False
        # In a file that is sorted by label, the first rows show the other label only among the predictions.
        are_ids = all(not isinstance(each, str) and float(each).is_integer() for each in known | predicted)
        return predicted <= known or (are_ids and len(known | predicted) == 2)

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
                agg = ag.Windowed(agg, given.window, given.step, time, lateness=given.lateness, tz=given.tz)
            return ag.GroupBy(agg, by, max_groups=given.max_groups) if by else agg
        except (TypeError, ValueError) as error:
            if unknown := re.search(r"has no option '(\w+)'", str(error)):
                under = " under --convention mlnet" * self.is_mlnet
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


def _refuse_other_spellings(true: set[float | str], predicted: set[float | str]) -> None:
    """Labels that can never match, such as `Cat` and `cat` or names and ids, would just count as errors."""
    labels, in_both = sorted(true | predicted, key=str), true & predicted
    usual = {names.loosely(str(label)): label for label in [*labels, *in_both]}
    twins = ((usual[names.loosely(str(label))], label) for label in labels if label not in in_both)
    pairs = [(one, other, ", or list all the classes with --classes") for one, other in twins if one != other]
    same_type = set(map(type, true)) & set(map(type, predicted))
    if true.isdisjoint(predicted) and (not same_type or min(len(true), len(predicted)) > 2):
        pairs.append((min(true, key=str), min(predicted, key=str), " in the labels and the predictions"))
    for *pair, remedy in pairs:
        first, second = (quoted(str(label).removesuffix(".0")) for label in pair)
        raise Problem(
            f"some labels are spelled like {first} and some like {second}; spell them alike{remedy}"
        )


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
