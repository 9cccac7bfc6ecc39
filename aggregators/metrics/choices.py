"""Options that decide the type of a metric's value. Metrics are generic in them, for type checkers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Generic, Literal, overload

from aggregators._util.arrays import Array
from aggregators.metrics.base import Metric

if TYPE_CHECKING:
    from typing import Any

    from typing_extensions import TypeVar
else:
    import typing

    def TypeVar(name, bound=None, default=None):  # Python takes a default only from 3.13 on
        return typing.TypeVar(name, bound=bound)


Averages = Literal["micro", "macro", "weighted"] | None
Multioutputs = Literal["uniform_average", "raw_values"] | Sequence[float]

Choice = TypeVar("Choice")
RatioAverage = TypeVar(
    "RatioAverage", bound=Literal["binary", "samples"] | Averages, default=Literal["binary"]
)
SupportAverage = TypeVar("SupportAverage", bound=Literal["binary"] | None, default=None)
AreaAverage = TypeVar("AreaAverage", bound=Averages, default=Literal["macro"])
AreaOrRowAverage = TypeVar("AreaOrRowAverage", bound=Literal["samples"] | Averages, default=Literal["macro"])
Outputs = TypeVar("Outputs", bound=Multioutputs, default=Literal["uniform_average"])
VarianceOutputs = TypeVar(
    "VarianceOutputs", bound=Literal["variance_weighted"] | Multioutputs, default=Literal["uniform_average"]
)


class FloatUnless(Metric[float], Generic[Choice]):
    """A metric whose value is a float, unless `average` is None or `multioutput` is "raw_values"."""

    if TYPE_CHECKING:

        @overload
        def compute(self: FloatUnless[None]) -> dict[Any, float]: ...
        @overload
        def compute(self: FloatUnless[Literal["raw_values"]]) -> Array: ...  # type: ignore[overload-overlap]
        @overload
        def compute(self) -> float: ...
        def compute(self) -> Any: ...
