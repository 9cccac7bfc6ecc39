"""The usual metrics of each task, under two conventions."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from aggregators._util.options import require_choice
from aggregators.compose.collection import Several
from aggregators.core.aggregator import Aggregator, NanPolicy
from aggregators.core.nodes import Members as MembersNode
from aggregators.core.plan import Scope
from aggregators.metrics.classes import class_list
from aggregators.reports import default, mlnet
from aggregators.reports.catalogue import configured
from aggregators.reports.default import Members

Task = Literal["binary", "multiclass", "multilabel", "regression", "cluster", "ranking", "anomaly"]
Convention = Literal["default", "mlnet"]

_CONVENTIONS = {"default": default.TASKS, "mlnet": mlnet.TASKS}
_SWITCHES = {"logits": (False, True, None), "calibrated": (False, True), "predicted_labels": (False, True)}
_NEED_SCORES = "top_k", "logits", "buffer"  # settings that predicted labels could not honour


class Report(Several):
    """The metrics of one task. `report` builds it.

    Args:
        task: What the predictions are for, which decides the metrics.
        convention: "mlnet" gives ML.NET's names and numbers.
        settings: The task's options, and `also`, as `report` takes them.
    """

    task: Task
    convention: Convention = "default"
    settings: Mapping[str, Any] | None = None

    def _check_options(self) -> None:
        conventions = {name: tasks[self.task] for name, tasks in _CONVENTIONS.items() if self.task in tasks}
        require_choice(f"the convention of a {self.task} report", self.convention, conventions)
        settings, usual_members = dict(self.settings or {}), conventions[self.convention]
        also, known = settings.pop("also", ()), inspect.signature(usual_members).parameters
        for_added = {"buffer": settings.pop("buffer", None)} if also and "buffer" not in known else {}
        if unknown := [name for name in settings if name not in known]:
            takes = ", ".join([*known, "also", "columns", "nan_policy"])
            raise TypeError(f"this {self.task} report has no option {unknown[0]!r}; it takes {takes}")
        for name, choices in _SWITCHES.items():
            require_choice(name, settings.get(name, False), choices)
        self._metrics: Members = usual_members(**settings)
        if also:
            self._add(also, {name: each.default for name, each in known.items()} | settings | for_added)
        if settings.get("predicted_labels"):
            if needy := self._needing_scores():
                raise ValueError(f"{needy} needs scores, but predicted_labels=True says there are none")
            self._metrics = _of_labels(self._metrics)

    def _add(self, names: Sequence[str], settings: dict[str, Any]) -> None:
        """Add metrics of the catalogue, set up to read the columns as the usual members do."""
        if not isinstance(names, tuple):
            raise TypeError(f'also must be a list of names, such as ["mcc"], not {names!r}')
        settings |= {"k": settings["top_k"]} if "top_k" in settings else {}
        if self.task == "binary" and self.convention == "default":
            settings |= {name: vars(self._metrics["accuracy"])[name] for name in ("threshold", "logits")}
        for name in names:
            if name not in self._metrics:
                metric = configured(name, self.task, settings)
                if self.task == "binary" and self.convention == "mlnet":
                    metric = mlnet.with_binary_columns(metric, settings["use_raw_score"])
                self._metrics[name] = metric

    def _needing_scores(self) -> str | None:
        """Something that was asked for by name, and that predicted labels cannot give."""
        settings = self.settings or {}
        asked = [f"{name}=" for name in _NEED_SCORES if settings.get(name)]
        asked += [name for name in settings.get("also", ()) if self._metrics[name]._needs_scores]
        return next(iter(asked), None)

    def _members(self) -> Members:
        return self._metrics

    def __getitem__(self, name: str) -> Aggregator:
        with self._reading() as result:
            if name in self._metrics and name not in result.node.members:
                raise KeyError(f"{name!r} needs scores, but this report was given predicted labels")
        return super().__getitem__(name)

    def _meaning(self) -> dict[str, Any]:
        return {"task": self.task, "convention": self.convention, "report": self._metrics}

    def _declare(self, on: Scope) -> MembersNode:
        if self.convention == "mlnet":
            on = on.but(usual_names=mlnet.COLUMNS, above_zero=True)
        on = on.but(one_hot=self.task == "multiclass", labels_optional=self.task == "cluster")
        members = self._suited_to_shapes(on)
        # In order of name, so that the same members, however listed, have the same states.
        nodes = {name: on.declare(member) for name, member in sorted(members.items())}
        arrange = mlnet.spread_classes if mlnet.PER_CLASS in members else None
        return MembersNode(self, {name: nodes[name] for name in members}, arrange)

    def _suited_to_shapes(self, on: Scope) -> Members:
        """The members that columns of these shapes allow. Refuses shapes that do not suit the task."""
        members, settings = self._members(), self.settings or {}
        if self.task == "binary" and on.is_matrix("y_true"):
            on.refuse("y_true", "is a matrix; pass one label a row")
        if self.task in ("binary", "anomaly") and on.width("y_pred") > (0 if on.above_zero else 2):
            on.refuse("y_pred", "is a matrix; pass the positive class's score alone, such as y_pred[:, 1]")
        if self.task == "multilabel":
            on.matrix("y_true", "a column for each label")
        if self.task in ("multiclass", "cluster") and not settings.get("predicted_labels"):
            if not (on.plan.is_blank or on.is_matrix("y_pred")):
                if needy := self._needing_scores():
                    on.refuse("y_pred", f"has one label a row, but {needy} needs a column for each class")
                return _of_labels(members)
            if self.task == "multiclass":
                class_list(on, settings.get("classes"))
        return members

    def _call(self) -> str:
        shown = {"convention": self.convention} if self.convention != "default" else {}
        shown |= {**(self.settings or {}), **({"columns": self.columns} if self.columns else {})}
        call = ", ".join([repr(self.task), *(f"{name}={value!r}" for name, value in shown.items())])
        return f"report({call})"


def _of_labels(members: Members) -> Members:
    return {name: member for name, member in members.items() if not member._needs_scores}


@functools.lru_cache(maxsize=64, typed=True)
def _empty_report(task: Task, convention: Convention, nan_policy: NanPolicy, /, **options: Any) -> Report:
    return Report(task, convention, options, nan_policy=nan_policy)


def report(
    task: Task,
    convention: Convention = "default",
    *,
    also: Sequence[str] = (),
    columns: Mapping[str, Any] | None = None,
    nan_policy: NanPolicy | None = None,
    **options: Any,
) -> Report:
    """The usual metrics of a task, fed by one update.

    Args:
        task: What the predictions are for, which decides the metrics.
        convention: "mlnet" gives ML.NET's names and numbers, reads its columns, and omits incomplete rows.
        also: Further metrics, by their classes' names in snake case, such as "mcc" or "brier_score".
        options: The task's own, such as `threshold`, `pos_label`, `classes`, `logits` or `predicted_labels`.

    >>> errors = ag.report("regression")
    >>> errors.update([1, 2, 3, 4], [1, 2, 3, 6])
    >>> {name: round(value, 2) for name, value in errors.compute().items()}
    {'mae': 0.5, 'mse': 1.0, 'rmse': 1.0, 'r2': 0.2, 'loss': 1.0}
    """
    policy: NanPolicy = nan_policy or ("omit" if convention == "mlnet" else "raise")
    options |= {"also": also} if len(also) else {}
    simple = all(
        isinstance(value, str | int | float | None) for value in (task, convention, *options.values())
    )
    if simple and columns is None:  # copying an empty report is many times faster than planning one
        return _empty_report(task, convention, policy, **options).fresh()
    return Report(task, convention, options, columns=columns, nan_policy=policy)
