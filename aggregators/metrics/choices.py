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

    def TypeVar(name, default=None, **options):  # Python takes a default only from 3.13 on
        return typing.TypeVar(name, **options)


# The choices that give a float. Each is its variable's default, so that `ag.F1` means any F1 of one number.
_Area = Literal["micro", "macro", "weighted"]
_AreaOrRow = Literal[_Area, "samples"]
_Ratio = Literal["binary", _AreaOrRow]
_Outputs = Literal["uniform_average"] | Sequence[float]
_Variance = Literal["variance_weighted"] | _Outputs
_Raw = Literal["raw_values"]

Choice = TypeVar("Choice", covariant=True)
AreaAverage = TypeVar("AreaAverage", covariant=True, bound=_Area | None, default=_Area)
AreaOrRowAverage = TypeVar("AreaOrRowAverage", covariant=True, bound=_AreaOrRow | None, default=_AreaOrRow)
RatioAverage = TypeVar("RatioAverage", covariant=True, bound=_Ratio | None, default=_Ratio)
SupportAverage = TypeVar("SupportAverage", covariant=True, bound=Literal["binary"] | None, default=None)
Outputs = TypeVar("Outputs", covariant=True, bound=_Outputs | _Raw, default=_Outputs)
VarianceOutputs = TypeVar("VarianceOutputs", covariant=True, bound=_Variance | _Raw, default=_Variance)


class FloatUnless(Metric[float], Generic[Choice]):
    """A metric whose value is a float, unless `average` is None or `multioutput` is "raw_values"."""

    if TYPE_CHECKING:

        @overload
        def compute(self: FloatUnless[None]) -> dict[Any, float]: ...  # type: ignore[overload-overlap]
        @overload
        def compute(self: FloatUnless[_Raw]) -> Array: ...  # type: ignore[overload-overlap]
        @overload
        def compute(self) -> float: ...
        def compute(self) -> Any: ...

        @overload
        def evaluate(self: FloatUnless[None], *rows: Any, **columns: Any) -> dict[Any, float]: ...
        @overload
        def evaluate(self: FloatUnless[_Raw], *rows: Any, **columns: Any) -> Array: ...
        @overload
        def evaluate(self, *rows: Any, **columns: Any) -> float: ...
        def evaluate(self, *rows: Any, **columns: Any) -> Any: ...
