"""Moved to `aggregators.compose.history.latest`."""

from aggregators.compose.history.latest import Rank as Rank
from aggregators.compose.history.latest import late_by_group as late_by_group
from aggregators.compose.history.latest import latest_windows as latest_windows
from aggregators.compose.history.latest import seconds as seconds
from aggregators.compose.history.latest import sections_with_partial as sections_with_partial
