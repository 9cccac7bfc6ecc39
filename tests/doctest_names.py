"""A pytest plugin: docstring examples use `ag` and `np` without importing them."""

import numpy as np
import pytest

import aggregators as ag


@pytest.fixture(autouse=True)
def _short_names(doctest_namespace):
    doctest_namespace.update(ag=ag, np=np)
