"""Moved to `aggregators.compose.time.closing`."""

from aggregators.compose.time.closing import on_pop as on_pop
