"""What `evaluate` was asked to do, and the aggregator that does it."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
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
            self.options["pos_label"] = _labels([self.options["pos_label"]])[0]
        if re.search(r"\d", self.options.get("gains", "")):
            self.options["gains"] = _labels(self.options["gains"].split(","))
        if self.fixed_memory and self.task in ("binary", "anomaly"):
            self.options["buffer"] = ag.Sketch()

    def _check(self) -> None:
        given, mlnet_binary = self.typed, (self.convention, self.task) == ("mlnet", "binary")
        form = self.time_format
        faults = {
            "--time and --window go together, as in --time created --window 1h": (
                bool(given["time"]) != bool(self.window)
            ),
            "--step and --time-format need --time and --window": (self.step or form) and not self.window,
            "--query and --query-runs are for the ranking task": (
                (given["query"] or self.query_runs) and self.task != "ranking"
            ),
            "--probability is for the binary task with --convention mlnet": given["probability"]
            and not mlnet_binary,
            "ranking keeps the best rows of each query, so it has no --fixed-memory; lower --k to use less": (
                self.fixed_memory and self.task == "ranking"
            ),
            f"--time-format takes {', '.join([*DAY_ORDERS, *MICROSECONDS])}, or a pattern such as %Y%m%d": (
                form and "%" not in form and form not in {*DAY_ORDERS, *MICROSECONDS}
            ),
        }
        for fault, found in faults.items():
            if found:
                raise Problem(fault)
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise Problem(f"--encoding {self.encoding!r} is unknown; try cp1252, latin-1 or utf-16") from None

    @property
    def named_labels(self) -> list[Any]:
        return [*self.options.get("classes", ()), *filter(None, [self.options.get("pos_label")])]

    def roles(self, header: Sequence[str]) -> Roles:
        """The columns to read from a file with this header. Some may not be in it."""
        usual = {role: role for role in ("y_true", "y_pred", "sample_weight", "query")}
        if self.convention == "mlnet":
            usual = mlnet.COLUMNS | ({"probability": mlnet.PROBABILITY} if self.task == "binary" else {})
        needed = {"y_pred": True, "y_true": self.task != "cluster", "probability": self._cuts_probability}
        folded = set(map(names.fold, header))
        roles = {}
        for role, typed in self.typed.items():
            if not typed and role in usual and (role != "query" or self.task == "ranking"):
                is_there = names.fold(usual[role]) in folded
                typed = [usual[role]] if is_there or needed.get(role) else []
            if typed:
                roles[role] = [name for argument in typed for name in names.expand(argument, header)]
        for role in roles.keys() & {"y_true", "y_pred", "compare"}:
            roles[role] = names.in_class_order(roles[role], self.options.get("classes", ()))
        return roles

    @property
    def _cuts_probability(self) -> bool:
        return not self.options.get("use_raw_score", True)

    def aggregator(self, roles: Roles) -> ag.Aggregator:
        columns: dict[str, Any] = {role: each[0] if len(each) == 1 else each for role, each in roles.items()}
        by, time, other, probability = (
            columns.pop(role, None) for role in ("by", "time", "compare", "probability")
        )
        options = dict(self.options)
        if (self.convention, self.task) == ("mlnet", "binary") and (other or not probability):
            options["calibrated"] = False
        ours = columns.pop("y_pred") if other else ""
        try:
            agg: ag.Aggregator = ag.report(
                self.task, self.convention, columns=columns, nan_policy=self.nan_policy, **options
            )
            if other:
                agg = ag.Compare(agg, ours, other)
            if time:
                agg = ag.Windowed(agg, _duration(self.window), _duration(self.step), time=time)
            return ag.GroupBy(agg, by, max_groups=self.max_groups) if by else agg
        except (TypeError, ValueError) as error:
            if unknown := re.search(r"has no option '(\w+)'", str(error)):
                under = " under --convention mlnet" * (self.convention == "mlnet")
                raise Problem(f"{flag(unknown[1])} is not an option of the {self.task} task{under}") from None
            raise Problem(reworded(str(error))) from None


def _labels(spellings: Sequence[str]) -> list[Any]:
    """Numbers if all are, as they would be read from a file; otherwise names."""
    texts = [names.composed(text) for text in spellings]
    for number in (int, float):
        with suppress(ValueError):
            return [number(BOOLEANS.get(text.lower(), text)) for text in texts]
    return texts


def _duration(text: str | None) -> Any:
    return _labels([text])[0] if text else None
