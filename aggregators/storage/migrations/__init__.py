"""The one place where older saved formats are brought up to date. No other code knows of them.

`format_1` names the states, which that format listed by position. The other modules hold a step for each
state or option that has changed since, marked with `steps.for_state`, `for_aggregator` or `for_options`.
"""

import importlib
import pkgutil

from aggregators.storage.migrations.format_1 import upgraded as upgraded

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
