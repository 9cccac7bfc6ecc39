"""Several metrics fed by one update."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from aggregators._util.options import FrozenDict
from aggregators.compose.wrapper import template
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Members
from aggregators.core.plan import Scope


class Several(Aggregator[dict[str, Any]]):
    """An aggregator whose result is a dict of its members' results."""

    _gains_members = True

    def _members(self) -> Mapping[str, Aggregator]:
        raise NotImplementedError

    def _declare(self, on: Scope) -> Members:
        # In order of name, so that the same members, however listed, have the same states.
        nodes = {name: on.declare(member) for name, member in sorted(self._members().items())}
        return Members(self, {name: nodes[name] for name in self._members()})


class Collection(Several):
    """Named metrics that check each batch once and share equal states.

    Args:
        metrics: A name for each metric, report or wrapper. They serve as templates, and get no rows.

    >>> both = ag.Collection({"mae": ag.MAE(), "mse": ag.MSE()})
    >>> both.update([1, 2], [1, 4])
    >>> both.compute()
    {'mae': 1.0, 'mse': 2.0}
    """

    metrics: Mapping[str, Aggregator]

    _gains_members = False

    def _check_options(self) -> None:
        if not isinstance(self.metrics, dict) or not all(isinstance(name, str) for name in self.metrics):
            raise TypeError('a Collection takes a mapping of names to metrics, such as {"mae": MAE()}')
        if not self.metrics:
            raise ValueError("a Collection needs at least one metric")
        self.metrics = FrozenDict({name: template(member) for name, member in self.metrics.items()})

    def _members(self) -> Mapping[str, Aggregator]:
        return self.metrics
