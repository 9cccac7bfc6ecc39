"""A metric over every element of a tensor."""

from __future__ import annotations

import math
from typing import Any

from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Node
from aggregators.core.plan import Scope
from aggregators.inputs.elements import Elements


class Elementwise(Wrapper[Value]):
    """`agg` with every element of `y_true`, of any shape, as a row: each token, pixel or step of a forecast.

    Weights, keys and times may come once, for each sample (the first axis), or for each element.

    Args:
        agg: Any metric, report or wrapper.
        class_axis: The axis of `y_pred` that holds a score for each class, such as 1 for images
            and -1 for tokens. Without it, `y_pred` has the shape of `y_true`.
        ignore_index: A value of `y_true`, or NaN, that marks elements which are not rows, such as padding.

    >>> tokens = ag.Elementwise(ag.Accuracy(), class_axis=-1, ignore_index=-100)
    >>> tokens.update([[1, 0, -100]], [[[0.2, 0.8], [0.4, 0.6], [0.5, 0.5]]])
    >>> tokens.compute(), tokens.rows
    (0.5, 2)
    """

    agg: Aggregator[Value]
    class_axis: int | None = None
    ignore_index: float | str | None = None

    def _check_options(self) -> None:
        super()._check_options()
        if not (self.class_axis is None or type(self.class_axis) is int):
            raise TypeError(f"class_axis must be a whole number, such as 1 or -1, not {self.class_axis!r}")
        if not isinstance(self.ignore_index, int | float | str | None):
            raise TypeError(
                f"ignore_index must be one label or number, such as -100, not {self.ignore_index!r}"
            )

    @property
    def inner(self) -> Any:
        """The live `agg` of the counted rows, for its own methods, such as `curve`. It is not a copy."""
        return self.agg._view_of(self)

    def _declare(self, on: Scope) -> Node:
        if on.elements is not None:
            raise ValueError("Elementwise cannot go inside another Elementwise; keep one of them")
        # One NaN object, so that two members which ignore NaN compare equal.
        ignored = math.nan if self.ignore_index != self.ignore_index else self.ignore_index
        return on.but(elements=Elements(self.class_axis, ignored)).declare(self.agg)
