"""The registers of steps from format 1. Each step returns what today's code would have saved."""

from collections.abc import Callable
from typing import Any

Dump = dict[str, Any]
Step = Callable[..., Dump]

STATES: dict[str, Step] = {}
AGGREGATORS: dict[str, Step] = {}
OPTIONS: dict[str, Step] = {}
OPTIONS_BY_WIDTH: dict[str, Step] = {}


def _registering(steps: dict[str, Step]) -> Callable[[str], Callable[[Step], Step]]:
    return lambda name: lambda step: steps.setdefault(name, step)


# step(dump, state), by the name in `format_1.STATE_NAMES`. The states inside the dump are already upgraded.
for_state = _registering(STATES)
# step(dump, aggregator), for a class whose dump is more than its accumulator's.
for_aggregator = _registering(AGGREGATORS)
# step(options), by class name. The options are still in their JSON form.
for_options = _registering(OPTIONS)
# step(options, width), for an option that depends on how many columns `y_pred` had beside one label a row.
for_options_by_width = _registering(OPTIONS_BY_WIDTH)
