"""Feed rows to an aggregator the hard way: shuffled, in random batches, over several workers."""

import pickle

import numpy as np


def sharded(template, seed=0, workers=3, **columns):
    """The merged aggregator. One worker travels by pickle, and one is read between its batches."""
    random = np.random.default_rng(seed)
    columns = {name: np.asarray(column) for name, column in columns.items() if column is not None}
    size = len(next(iter(columns.values())))
    parts = [template.fresh() for _ in range(workers)]
    for rows in np.split(random.permutation(size), np.sort(random.integers(0, size + 1, 2 * workers))):
        worker = random.integers(workers)
        parts[worker].update({name: column[rows] for name, column in columns.items()})
        if worker == 1:
            parts[worker].compute()
    parts[0] = pickle.loads(pickle.dumps(parts[0]))
    return sum(parts)


def value(aggregator, *arguments, **keywords):
    """The result after one update."""
    aggregator.update(*arguments, **keywords)
    return aggregator.compute()


def width(aggregator):
    low, high = aggregator.interval()
    return high - low


def scored(rows, seed=0):
    random = np.random.default_rng(seed)
    labels = random.random(rows) < 0.4
    return labels, labels + random.normal(size=rows)
