"""Check that an aggregator, yours or ours, keeps the rules."""

from aggregators.testing.checks import check_aggregator
from aggregators.testing.registry import REGISTRY, Example
from aggregators.testing.samples import sample_batch
from aggregators.testing.trial import assert_same

__all__ = ["REGISTRY", "Example", "assert_same", "check_aggregator", "sample_batch"]
