"""All that it takes to write a metric with a state of its own. docs/architecture.md has an example."""

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, PROBABILITY
from aggregators.metrics.base import Metric
from aggregators.states.base import Guarded, Moves, Plain, State, Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows
from aggregators.states.sums import Sums

__all__ = [
    "FINITE",
    "PROBABILITY",
    "Array",
    "DumpReader",
    "Guarded",
    "Metric",
    "Moves",
    "Plain",
    "Rows",
    "Scope",
    "State",
    "Sums",
    "Transaction",
    "grown",
]
