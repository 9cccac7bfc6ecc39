"""Moved to `aggregators.compose.history.selection`."""

from aggregators.compose.history.selection import Selection as Selection
from aggregators.compose.history.selection import selected as selected
