"""Evaluate a Beam PCollection: whole, per key or per window."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.internal.cloudpickle import cloudpickle

from aggregators.core.aggregator import Aggregator
from aggregators.engines._shared import template_of

__all__ = ["AggregateFn"]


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
    `update` takes), or a plain tuple `(y_true, y_pred)` of scalars or arrays.
    """

    def __init__(self, agg: Aggregator) -> None:
        super().__init__()
        self._template = template_of(agg)

    def create_accumulator(self) -> Aggregator:
        return self._template.fresh()

    def add_input(self, accumulator: Aggregator, element: Any) -> Aggregator:
        if isinstance(element, beam.Row | tuple) and hasattr(element, "_asdict"):
            accumulator.update(element._asdict())
        elif isinstance(element, tuple):
            accumulator.update(*element)
        else:
            accumulator.update(element)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[Aggregator]) -> Aggregator:
        parts = iter(accumulators)
        total = next(parts, None)  # Beam lets us change the first, and only the first
        if total is None:
            return self.create_accumulator()
        for part in parts:
            total.merge(part)
        return total

    def extract_output(self, accumulator: Aggregator) -> Aggregator:
        return accumulator.copy()  # a window that fires again goes on adding to its accumulator

    def get_accumulator_coder(self) -> Any:
        return _Coder()
