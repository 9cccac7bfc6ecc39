"""Retrieval metrics agree with trec_eval, which breaks ties by document name, on untied scores."""

import numpy as np
import pytest
import pytrec_eval
from sharding import sharded

import aggregators as ag

MEASURES = {"map": ag.MAP(None), "recip_rank": ag.MRR(None), "ndcg": ag.NDCG(None)} | {
    f"{name}_{k}": metric(k)
    for name, metric in {
        "P": ag.PrecisionAtK,
        "recall": ag.RecallAtK,
        "success": ag.HitRateAtK,
        "map_cut": ag.MAP,
        "ndcg_cut": ag.NDCG,
    }.items()
    for k in (1, 5, 20)
}


SETS = {"set_P": ag.PrecisionAtK(None), "set_recall": ag.RecallAtK(None)}


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_trec_eval(seed):
    random = np.random.default_rng(seed)
    query = np.arange(80).repeat(random.integers(1, 40, 80))
    grades = random.choice(4, len(query), p=[0.85, 0.05, 0.05, 0.05])
    scores = (grades + random.normal(0, 2, len(query))).argsort().argsort() * 1.0
    judgements, run = {}, {}
    for row, name in enumerate(map(str, query)):
        judgements.setdefault(name, {})[str(row)] = int(grades[row])
        run.setdefault(name, {})[str(row)] = scores[row]
    theirs = pytrec_eval.RelevanceEvaluator(judgements, set(MEASURES)).evaluate(run)
    assert len(theirs) == 80
    ours = sharded(ag.Collection(MEASURES), seed, y_true=grades, y_pred=scores, query=query).compute()
    expected = {name: np.mean([each[name] for each in theirs.values()]) for name in MEASURES}
    assert ours == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_id_lists_agree_with_trec_eval(seed):
    random, measures = np.random.default_rng(seed), MEASURES | SETS

    def ids(least, most):
        return [f"d{number}" for number in random.choice(60, random.integers(least, most), replace=False)]

    relevant = [{each: int(random.integers(-1, 4)) for each in ids(1, 15)} for _ in range(80)]
    retrieved = [ids(1, 40) for _ in relevant]
    judgements = {str(query): grades for query, grades in enumerate(relevant)}
    run = {
        str(query): {each: -float(at) for at, each in enumerate(row)} for query, row in enumerate(retrieved)
    }
    theirs = pytrec_eval.RelevanceEvaluator(judgements, set(measures)).evaluate(run)
    assert len(theirs) == 80
    expected = {name: np.mean([each[name] for each in theirs.values()]) for name in measures}
    ours = ag.Collection(measures).evaluate(relevant=relevant, retrieved=retrieved)
    assert ours == pytest.approx(expected, abs=1e-12)
