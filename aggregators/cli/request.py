"""What `evaluate` was asked to do, and the aggregator that does it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import aggregators as ag
from aggregators.cli import mlnet, names
from aggregators.cli.errors import Problem, flag, reworded
from aggregators.cli.times import DAY_ORDERS, MICROSECONDS
from aggregators.cli.values import BOOLEANS

Roles = dict[str, list[str]]  # from each role, such as y_pred, to the names of its columns


@dataclass
class Request:
    task: str
    convention: str
    typed: Roles  # as on the command line; empty where not given
    options: dict[str, Any]  # the report's
    nan_policy: str | None
    fixed_memory: bool
    query_runs: bool
    window: str | None
    step: str | None
    max_groups: int
    encoding: str
    decimal: str | None
    time_format: str | None

    def __post_init__(self) -> None:
        self._check()
        self.options = {name: value for name, value in self.options.items() if value is not None}
        if "classes" in self.options:
            self.options["classes"] = _labels(self.options["classes"].split(","))
        if "pos_label" in self.options:
            self.options["pos_label"] = _label(self.options["pos_label"])
        if re.search(r"\d", self.options.get("gains", "")):
            self.options["gains"] = [_label(gain) for gain in self.options["gains"].split(",")]
        if self.fixed_memory and self.task in ("binary", "anomaly"):
            self.options["buffer"] = ag.Sketch()

    def _check(self) -> None:
        if bool(self.typed["time"]) != bool(self.window):
            raise Problem("--time and --window go together, as in --time created --window 1h")
        if (self.step or self.time_format) and not self.window:
            raise Problem("--step and --time-format need --time and --window")
        if (self.typed["query"] or self.query_runs) and self.task != "ranking":
            raise Problem("--query and --query-runs are for the ranking task")
        if self.typed["probability"] and not self._is_mlnet_binary:
            raise Problem("--probability is for the binary task with --convention mlnet")
        if self.fixed_memory and self.task == "ranking":
            raise Problem("ranking keeps each query's best rows, so it has no --fixed-memory; lower --k")
        forms = [*DAY_ORDERS, *MICROSECONDS]
        if self.time_format and "%" not in self.time_format and self.time_format not in forms:
            raise Problem(f"--time-format takes {', '.join(forms)}, or a pattern such as %Y%m%d")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise Problem(f"--encoding {self.encoding!r} is unknown; try cp1252, latin-1 or utf-16") from None

    @property
    def _is_mlnet_binary(self) -> bool:
        return (self.convention, self.task) == ("mlnet", "binary")

    @property
    def named_labels(self) -> list[Any]:
        return [*self.options.get("classes", ()), *filter(None, [self.options.get("pos_label")])]

    def roles(self, header: Sequence[str]) -> Roles:
        """The columns to read from a file with this header. Some may not be in it."""
        usual = {role: role for role in ("y_true", "y_pred", "sample_weight", "query")}
        if self.convention == "mlnet":
            usual = mlnet.COLUMNS | ({"probability": mlnet.PROBABILITY} if self.task == "binary" else {})
        needed = {
            "y_true": self.task != "cluster",
            "y_pred": True,
            "query": True,
            "probability": not self.options.get("use_raw_score", True),
        }
        folded = set(map(names.fold, header))
        roles = {}
        for role, typed in self.typed.items():
            if not typed and role in usual and (role != "query" or self.task == "ranking"):
                is_there = names.fold(usual[role]) in folded
                typed = [usual[role]] if is_there or needed.get(role) else []
            if typed:
                roles[role] = [name for argument in typed for name in names.expand(argument, header)]
        return roles | self._matched_by_name(roles)

    def _matched_by_name(self, roles: Roles) -> Roles:
        """Each matrix's columns in the order of the classes or outputs that they are named after."""
        if self.task == "multiclass":
            order = self.options.get("classes") or range(len(roles["y_pred"]))
        else:
            order = names.stems(roles.get("y_true", []))
        matrices = roles.keys() & {"y_true", "y_pred", "compare"}
        return {role: names.in_class_order(roles[role], order) for role in matrices}

    def aggregator(self, roles: Roles) -> ag.Aggregator:
        columns: dict[str, Any] = {role: each[0] if len(each) == 1 else each for role, each in roles.items()}
        by, time, other = (columns.pop(role, None) for role in ("by", "time", "compare"))
        probability = columns.pop("probability", None)
        options: dict[str, Any] = self.options | {"columns": columns, "nan_policy": self.nan_policy}
        if self._is_mlnet_binary and (other or not probability):
            options["calibrated"] = False
        ours = columns.pop("y_pred") if other else ""
        try:
            agg: ag.Aggregator = ag.report(self.task, self.convention, **options)
            if other:
                agg = ag.Compare(agg, ours, other)
            if self.window:
                agg = ag.Windowed(agg, self.window, self.step, time=time)
            return ag.GroupBy(agg, by, max_groups=self.max_groups) if by else agg
        except (TypeError, ValueError) as error:
            if unknown := re.search(r"has no option '(\w+)'", str(error)):
                under = " under --convention mlnet" * (self.convention == "mlnet")
                raise Problem(f"{flag(unknown[1])} is not an option of the {self.task} task{under}") from None
            raise Problem(self.reworded(str(error))) from None

    def reworded(self, message: str) -> str:
        """A message of the library's, naming only options that this task has."""
        logits = "for log-odds pass logits=True"
        if self.convention == "mlnet":
            particular = {logits: "correct it"}
        elif self.task == "binary":
            particular = {logits: "pass --logits for log-odds, or --uncalibrated for other scores"}
        else:
            particular = {"a probability unless calibrated=False": "a probability"}
        if self.task == "multiclass":
            particular["k must"] = "--top-k must"
        return reworded(message, particular)


def _labels(spellings: Sequence[str]) -> list[Any]:
    """Numbers if all are, as they would be read from a file; otherwise names."""
    texts = [names.composed(text) for text in spellings]
    numerals = [BOOLEANS.get(text.lower(), text) for text in texts]
    if not all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", numeral) for numeral in numerals):
        return texts
    return [float(numeral) if "." in numeral else int(numeral) for numeral in numerals]


def _label(spelling: str) -> Any:
    return _labels([spelling])[0]
