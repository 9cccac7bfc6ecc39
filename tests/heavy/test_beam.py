"""The Beam adapter, on the in-process FnApiRunner."""

import pickle
from datetime import UTC, datetime
from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import window
from apache_beam.utils.timestamp import Timestamp
from engine_cases import assert_one_pass, grouped_report, predictions, run_documented_example

import aggregators as ag
from aggregators._util.threads import thread_count
from aggregators.engines.beam import AggregateFn


class Prediction(NamedTuple):
    y_true: int
    y_pred: float


@pytest.fixture
def run(tmp_path):
    """Send elements through a transform, and return its output."""

    def run(elements, transform):
        path = tmp_path / "output"

        def keep(output):
            path.write_bytes(pickle.dumps(output))

        with beam.Pipeline(FnApiRunner()) as pipeline:
            output = pipeline | beam.Create(elements) | transform
            _ = (
                output
                | "unwindow" >> beam.WindowInto(window.GlobalWindows())
                | beam.combiners.ToList()
                | beam.Map(keep)
            )
        return pickle.loads(path.read_bytes())

    return run


def test_a_grouped_report_of_batches_equals_one_pass(run):
    table, template = predictions(), grouped_report()
    template.update(table[:10])
    batches = [table[:0], table[:1000], pa.table(table[1000:5000]), table[5000:].to_dict("list")]
    [result] = run(batches, beam.CombineGlobally(AggregateFn(template)).with_fanout(3))
    assert_one_pass(result, template, table)
    assert template.rows == 10


ROW_MAKERS = [dict, beam.Row, Prediction, lambda **row: tuple(row.values())]


@pytest.mark.parametrize("make_row", ROW_MAKERS)
def test_lists_from_batch_elements(run, make_row):
    table = predictions(300)
    rows = [make_row(y_true=row.y_true, y_pred=row.y_pred) for row in table.itertuples()]
    # A list of two pairs is two rows, though it also looks like (y_true, y_pred).
    [result] = run(rows, beam.BatchElements(2, 64) | beam.CombineGlobally(AggregateFn(ag.AUC())))
    assert_one_pass(result, ag.AUC(), table.y_true, table.y_pred)


def test_beams_own_timestamps(run):
    stamped = beam.Map(lambda second: window.TimestampedValue(second, second)) | beam.Map(
        lambda second, time=beam.DoFn.TimestampParam: beam.Row(y_true=0, y_pred=second, time=time)
    )
    combine = AggregateFn(ag.Windowed(ag.MAE(), "1m"))
    [result] = run([10, 59.999999, 60, 70], stamped | beam.CombineGlobally(combine))
    combine.add_input(result, {"y_true": [0, 0], "y_pred": [5, 5], "time": [Timestamp(0), Timestamp(119)]})
    minutes = [datetime(1970, 1, 1, 0, minute, tzinfo=UTC) for minute in (0, 1)]
    assert result.compute() == pytest.approx(dict(zip(minutes, [25, 45], strict=True)))


@pytest.mark.parametrize("make_row", ROW_MAKERS)
def test_rows_per_key(run, make_row):
    table, template = predictions(300), ag.report("binary")
    rows = [(row.country, make_row(y_true=row.y_true, y_pred=row.y_pred)) for row in table.itertuples()]
    results = dict(run(rows, beam.CombinePerKey(AggregateFn(template))))
    assert len(results) == 3
    for country, group in table.groupby("country"):
        assert_one_pass(results[country], template, group.y_true, group.y_pred)


def test_sliding_windows(run):
    table = predictions(300)
    results = run(
        table.to_dict("records"),
        beam.Map(lambda row: window.TimestampedValue(row, row["id"]))
        | beam.WindowInto(window.SlidingWindows(200, 100))
        | beam.CombineGlobally(AggregateFn(ag.AUC())).without_defaults()
        | beam.Map(lambda auc, span=beam.DoFn.WindowParam: (int(span.start), auc)),
    )
    assert sorted(dict(results)) == [-100, 0, 100, 200]
    for start, result in results:
        assert_one_pass(result, ag.AUC(), table[table.id.between(start, start + 199)])


@pytest.mark.parametrize("elements", [[], [[]]])
def test_no_rows(run, elements):
    [result] = run(elements, beam.CombineGlobally(AggregateFn(ag.MAE())))
    assert result.rows == 0


def test_no_row_is_late(run):
    table = predictions(600).assign(time=range(600, 0, -1))
    combine = AggregateFn(ag.Windowed(ag.AUC(), "1m", lateness="1s"))
    [result] = run(table.to_dict("records"), beam.CombineGlobally(combine))
    assert_one_pass(result, ag.Windowed(ag.AUC(), "1m"), table)


@pytest.mark.parametrize("fanout", [1, 3])
def test_whole_queries_by_single_rows(run, fanout):
    table = predictions(300).assign(query=lambda rows: rows.id // 7).drop(columns="sample_weight")
    combine = beam.CombineGlobally(AggregateFn(ag.NDCG(whole_queries=True))).with_fanout(fanout)
    [result] = run(table.to_dict("records"), combine)
    assert result.compute() == pytest.approx(ag.NDCG().evaluate(table))
    with pytest.raises(Exception, match="whole_queries"):
        run(table.sample(frac=1, random_state=0).to_dict("records"), combine)


def test_a_worker_stays_on_one_thread():
    combine = AggregateFn(ag.MeanLoss(lambda y_true, y_pred: y_true * thread_count()))
    assert combine.add_input(combine.create_accumulator(), (1, 1)).compute() == 1


def test_a_lambda_travels(run):
    combine = AggregateFn(ag.MeanLoss(lambda y_true, y_pred: (y_pred - y_true) ** 3))
    per_key = beam.CombinePerKey(combine) | beam.MapTuple(lambda key, agg: agg.compute())
    assert run([("a", (0, 1)), ("a", (0, 3))], per_key) == [14]
    assert run([(0, 1), (0, 3)], beam.CombineGlobally(combine) | beam.Map(lambda agg: agg.compute())) == [14]


def test_an_earlier_firing_and_merged_accumulators_keep_their_values():
    combine = AggregateFn(ag.MAE())
    first, second = (combine.add_input(combine.create_accumulator(), (0, error)) for error in (1, 3))
    early = combine.extract_output(first)
    total = combine.add_input(combine.merge_accumulators(iter([first, second])), (0, 8))
    assert [agg.compute() for agg in (early, second, total)] == [1, 3, 4]


def test_the_documented_example(tmp_path, capsys):
    run_documented_example("Beam", tmp_path)
    assert capsys.readouterr().out.startswith("fr 1.0")
