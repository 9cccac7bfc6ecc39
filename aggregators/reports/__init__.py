"""The usual metrics of each task, under two conventions."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from aggregators._util.options import require_choice
from aggregators.compose.collection import Several
from aggregators.core.aggregator import NanPolicy
from aggregators.core.plan import Scope
from aggregators.metrics.columns import class_list
from aggregators.reports import default, mlnet
from aggregators.reports.default import Members

_CONVENTIONS = {"default": default.TASKS, "mlnet": mlnet.TASKS}


class Report(Several):
    """The metrics of one task, with the `settings` that shape them. `report` builds it."""

    task: str
    convention: str = "default"
    settings: Mapping[str, Any] | None = None

    def _check_options(self) -> None:
        require_choice("task", self.task, default.TASKS)
        conventions = {name: tasks[self.task] for name, tasks in _CONVENTIONS.items() if self.task in tasks}
        require_choice(f"the convention of a {self.task} report", self.convention, conventions)
        table = conventions[self.convention]
        known = inspect.signature(table).parameters
        if unknown := [name for name in self.settings or () if name not in known]:
            takes = ", ".join([*known, "columns", "nan_policy"])
            raise TypeError(f"this {self.task} report has no option {unknown[0]!r}; it takes {takes}")
        self._metrics: Members = table(**self.settings or {})

    def _members(self) -> Members:
        return self._metrics

    def _meaning(self) -> dict[str, Any]:
        return {"task": self.task, "convention": self.convention, "report": self._metrics}

    def _declare(self, on: Scope) -> Any:
        if self.convention == "mlnet":
            on = on.but(usual_names=mlnet.COLUMNS, above_zero=True)
        if self.task == "binary" and on.is_matrix("y_pred"):
            on.refuse("y_pred", "is a matrix; pass the positive class's score alone, such as y_pred[:, 1]")
        if self.task == "multiclass":
            class_list(on, (self.settings or {}).get("classes"))
        if self.task == "multilabel":
            on.matrix("y_true", "a column for each label")
        node = super()._declare(
            on.but(one_hot=self.task == "multiclass", labels_optional=self.task == "cluster")
        )
        return replace(node, arrange=mlnet.spread_classes) if mlnet.PER_CLASS in self._metrics else node

    def _call(self) -> str:
        shown = {"convention": self.convention} if self.convention != "default" else {}
        shown |= {**(self.settings or {}), **({"columns": self.columns} if self.columns else {})}
        call = ", ".join([repr(self.task), *(f"{name}={value!r}" for name, value in shown.items())])
        return f"report({call})"


def report(
    task: str,
    convention: str = "default",
    *,
    columns: Mapping[str, Any] | None = None,
    nan_policy: NanPolicy | None = None,
    **options: Any,
) -> Report:
    """The usual metrics of a task: binary, multiclass, multilabel, regression, cluster, ranking or anomaly.

    `convention="mlnet"` gives ML.NET's names and numbers, reads its column names, and omits incomplete rows.

    >>> errors = ag.report("regression")
    >>> errors.update([1, 2, 3, 4], [1, 2, 3, 6])
    >>> {name: round(value, 2) for name, value in errors.compute().items()}
    {'mae': 0.5, 'mse': 1.0, 'rmse': 1.0, 'r2': 0.2, 'loss': 1.0}
    """
    policy: NanPolicy = nan_policy or ("omit" if convention == "mlnet" else "raise")
    return Report(task, convention, options, columns=columns, nan_policy=policy)
