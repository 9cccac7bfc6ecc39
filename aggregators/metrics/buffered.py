"""The `buffer` option, of metrics that keep values and not only sums."""

from __future__ import annotations

from dataclasses import KW_ONLY

from aggregators.core.plan import Scope
from aggregators.metrics.base import Metric
from aggregators.states.scores.buffers import Buffer


class Buffered(Metric):
    """A metric whose values a `buffer` keeps: all of them, unless it or a wrapper says otherwise."""

    _: KW_ONLY
    buffer: Buffer | None = None

    def _check_options(self) -> None:
        super()._check_options()
        if not isinstance(self.buffer, Buffer | None):
            raise TypeError(f"buffer must be Exact(), Reservoir(size) or Sketch(), not {self.buffer!r}")

    def _buffer(self, on: Scope) -> Buffer:
        return self.buffer or on.buffer
