"""Several metrics fed by one update."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from aggregators.base import Aggregator
from aggregators.compose.wrapper import template
from aggregators.plan import Scope
from aggregators.results import UNKNOWN, Ask, NoClosedForm
from aggregators.states.base import Bank

__all__ = ["Collection"]


class Several(Aggregator):
    """An aggregator whose result is a dict of its members' results."""

    def _members(self) -> Mapping[str, Aggregator]:
        raise NotImplementedError

    def _declare(self, on: Scope) -> Any:
        # In order of name, so that the same members, however listed, have the same states.
        return {name: on.declare(member) for name, member in sorted(self._members().items())}

    def _evaluate(self, wiring: Any, bank: Bank, ask: Ask) -> list[Any]:
        answers, refusals = {}, []
        for name, member in self._members().items():
            try:
                answers[name] = member._evaluate(wiring[name], bank, ask)
            except NoClosedForm as refusal:  # one such member must not cost the others their intervals
                answers[name] = [UNKNOWN] * bank.slots
                refusals.append(refusal)
        if len(refusals) == len(answers):
            raise refusals[0]
        return [dict(zip(answers, values, strict=True)) for values in zip(*answers.values(), strict=True)]


class Collection(Several):
    """Named metrics that check each batch once and share equal states. Members serve as templates.

    >>> both = ag.Collection({"mae": ag.MAE(), "mse": ag.MSE()})
    >>> both.update([1, 2], [1, 4])
    >>> both.compute()
    {'mae': 1.0, 'mse': 2.0}
    """

    metrics: Mapping[str, Aggregator]

    def _check_options(self) -> None:
        if not isinstance(self.metrics, dict) or not all(isinstance(name, str) for name in self.metrics):
            raise TypeError('a Collection takes a mapping of names to metrics, such as {"mae": MAE()}')
        if not self.metrics:
            raise ValueError("a Collection needs at least one metric")
        self.metrics = {name: template(member) for name, member in self.metrics.items()}

    def _members(self) -> Mapping[str, Aggregator]:
        return self.metrics
