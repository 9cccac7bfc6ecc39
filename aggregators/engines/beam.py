"""Evaluate a Beam PCollection: whole, per key or per window."""

from collections.abc import Iterable, Mapping
from datetime import UTC
from typing import Any

import apache_beam as beam
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.utils.timestamp import Timestamp

from aggregators._util.threads import single_threaded
from aggregators.core.aggregator import Aggregator
from aggregators.engines._shared import template_of

__all__ = ["AggregateFn"]

_ROW = Mapping, beam.Row, tuple


class _Coder(beam.coders.Coder):
    """Beam's default coder can't carry a lambda, and its CloudpickleCoder runs bzip2 over every state."""

    def encode(self, value: Aggregator) -> bytes:
        return bytes(cloudpickle.dumps(value))

    def decode(self, encoded: bytes) -> Any:
        return cloudpickle.loads(encoded)


beam.coders.registry.register_coder(Aggregator, _Coder)


@beam.typehints.with_output_types(Aggregator)
class AggregateFn(beam.CombineFn):
    """A `CombineFn` whose output is a new aggregator with the options of `agg`.

    An element is one row (a mapping, a `beam.Row` or a named tuple), a batch (whatever table
    `update` takes), or a plain tuple `(y_true, y_pred)` of scalars or arrays. It may also be a list
    of rows, as from `beam.BatchElements`. A time may be one of Beam's own `Timestamp`s.
    """

    def __init__(self, agg: Aggregator) -> None:
        super().__init__()
        self._template = template_of(agg)

    def create_accumulator(self) -> Aggregator:
        return self._template.fresh()

    def add_input(self, accumulator: Aggregator, element: Any) -> Aggregator:
        is_list = isinstance(element, list) and all(isinstance(first, _ROW) for first in element[:1])
        with single_threaded():
            for each in element if is_list else [element]:
                accumulator.update(*_arguments(each))
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[Aggregator]) -> Aggregator:
        parts = iter(accumulators)
        total = next(parts, None)  # Beam lets us change the first, and only the first
        if total is None:
            return self.create_accumulator()
        with single_threaded():
            for part in parts:
                total.merge(part)
        return total

    def extract_output(self, accumulator: Aggregator) -> Aggregator:
        return accumulator.copy()  # a window that fires again goes on adding to its accumulator

    def get_accumulator_coder(self) -> Any:
        return _Coder()


def _arguments(element: Any) -> tuple[Any, ...]:
    """The arguments of `update` for one element."""
    if isinstance(element, beam.Row | tuple) and hasattr(element, "_asdict"):
        element = element._asdict()
    if isinstance(element, Mapping):
        return ({name: _with_datetimes(value) for name, value in element.items()},)
    return element if isinstance(element, tuple) else (element,)


def _with_datetimes(value: Any) -> Any:
    """A value or a column, with datetimes in place of Beam's timestamps."""
    if type(value) is Timestamp:
        return value.to_proto().ToDatetime(tzinfo=UTC)
    if type(value) in (list, tuple) and Timestamp in set(map(type, value)):
        return list(map(_with_datetimes, value))
    return value
