"""Ranking metrics, on queries that are sorted or shuffled, short or long, and on lists of ids."""

import time
from typing import Any

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import Race, print_table, section, workload
from benchmarks.peers import polars_engines, unchecked_sklearn

K = 10


def shuffled(rows: int, mean_length: int) -> dict[str, np.ndarray]:
    """Return queries of uneven length, with their rows in random order."""
    grades, scores = (column.ravel() for column in data.ranking(rows, 1))
    return {"y_true": grades, "y_pred": scores, "query": data.keys(rows, max(1, rows // mean_length))}


def against_polars(columns: dict[str, Any]) -> Race:
    """Enter two ways to write NDCG in polars: sorting within each group, and ranking over windows."""
    import polars as pl

    frame, grade, score = pl.LazyFrame(columns), pl.col("y_true"), pl.col("y_pred")

    def dcg(gains: pl.Expr) -> pl.Expr:
        return (gains / (gains.cum_count() + 1).log(2)).sum()

    def by_rank(order: pl.Expr) -> pl.Expr:
        rank = order.rank("ordinal", descending=True).over("query")
        return pl.when(rank <= K).then(grade / (rank + 1).log(2))

    actual, ideal = grade.sort_by(score, descending=True).head(K), grade.sort(descending=True).head(K)
    ways = {
        "sorted groups": frame.group_by("query").agg(actual=dcg(actual), ideal=dcg(ideal)),
        "ranks": frame.select("query", actual=by_rank(score), ideal=by_rank(grade)).group_by("query").sum(),
    }
    mean = (pl.col("actual") / pl.col("ideal")).fill_nan(0).mean()
    peers = {}
    for name, sums in ways.items():
        peers |= polars_engines(f"polars, {name}", sums.select(mean), lambda result: result.item())
    batches = data.batches(**columns)
    return Race(lambda: data.evaluate(ag.NDCG(K), batches), peers)


@workload("NDCG@10, shuffled queries of about eight rows", rows=1_000_000, floor=1, goal=4)
def short_shuffled(rows: int) -> Race:
    return against_polars(shuffled(rows, 8))


@workload("NDCG@10, shuffled queries of about 200 rows, with 64-bit ids", rows=1_000_000, floor=1, goal=2)
def long_shuffled(rows: int) -> Race:
    columns = shuffled(rows, 200)
    ids = np.random.default_rng(6).integers(2**63, size=columns["query"].max() + 1)
    return against_polars(columns | {"query": ids[columns["query"]]})


def against_sklearn(rows: int, length: int, **options: Any) -> Race:
    from sklearn.metrics import ndcg_score

    # Equal lengths spare scikit-learn any padding. Our batches are cut in the middle of queries.
    grades, scores = data.ranking(max(1, rows // length), length)
    query = np.arange(len(scores)).repeat(length)
    batches = data.batches(data.BATCH_ROWS + 1, y_true=grades.ravel(), y_pred=scores.ravel(), query=query)
    return Race(
        lambda: data.evaluate(ag.NDCG(K, **options), batches),
        {"scikit-learn": unchecked_sklearn(ndcg_score, grades, scores, k=K, ignore_ties=True)},
    )


@workload("NDCG@10 by query id, 80 rows a query", rows=1_000_000, floor=1.5, goal=3)
def long_sorted(rows: int) -> Race:
    return against_sklearn(rows, 80)


@workload("The same with whole_queries=True", rows=1_000_000, floor=1, goal=2)
def long_whole(rows: int) -> Race:
    return against_sklearn(rows, 80, whole_queries=True)


@workload("NDCG, recall and MAP at 10 from lists of 100 text ids", rows=500_000, floor=0.5, goal=1)
def id_lists(rows: int) -> Race:
    import pytrec_eval

    rng = np.random.default_rng(7)
    pools = [[f"d{n}" for n in rng.choice(10**6, 105, replace=False)] for _ in range(max(1, rows // 100))]
    retrieved = [pool[:100] for pool in pools]
    relevant = [{pool[at]: int(rng.integers(1, 4)) for at in rng.choice(105, 8)} for pool in pools]
    judgements = {str(query): grades for query, grades in enumerate(relevant)}
    run = {
        str(query): {each: -float(at) for at, each in enumerate(ids)} for query, ids in enumerate(retrieved)
    }
    metrics = {"ndcg_cut_10": ag.NDCG(K), "recall_10": ag.RecallAtK(K), "map_cut_10": ag.MAP(K)}

    def theirs() -> dict[str, Any]:
        values = pytrec_eval.RelevanceEvaluator(judgements, set(metrics)).evaluate(run).values()
        return {name: np.mean([each[name] for each in values]) for name in metrics}

    def ours() -> dict[str, Any]:
        return ag.Collection(metrics).evaluate(relevant=relevant, retrieved=retrieved)

    return Race(ours, {"pytrec_eval": theirs})


@section("Reading NDCG after every 2,000 rows")
def reading_often(scale: float) -> None:
    """Print the time per row at two sizes. It would grow tenfold if each read measured every query."""

    def per_row(rows: int, is_sorted: bool) -> str:
        columns = shuffled(max(2000, round(rows * scale)), 8)
        if is_sorted:
            columns["query"].sort()
        ndcg, batches, start = ag.NDCG(K), data.batches(2000, **columns), time.perf_counter()
        for batch in batches:
            ndcg.update(batch)
            ndcg.compute()
        return f"{(time.perf_counter() - start) / len(columns['query']) * 1e9:,.0f}"

    orders = {"Sorted by query": True, "Shuffled": False}
    lines = ([name, per_row(100_000, so), per_row(1_000_000, so)] for name, so in orders.items())
    print_table(["Rows", "100,000 rows, ns/row", "1,000,000 rows, ns/row"], lines)
