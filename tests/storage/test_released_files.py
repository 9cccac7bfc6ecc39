"""Every file that a release wrote still opens, with the values that the release computed."""

import math
import zipfile

import pytest
from saved_states import FIXTURES, KINDS, feed, filled, pack, plain, rows_for, unpack

import aggregators as ag
from aggregators import storage
from aggregators.compose.bootstrap import compare
from aggregators.reports import default
from aggregators.stats import replicates
from aggregators.testing import assert_same

BUNDLED = [
    zipfile.Path(bundle, name)
    for bundle in map(zipfile.ZipFile, sorted(FIXTURES.parent.glob("format-*/*.zip")))
    for name in bundle.namelist()
]


VERDICTS = {"low", "high", "p_value"}


def without_small_sample_corrections(monkeypatch):
    """That release had none, and without them the same replicates must give the same verdicts."""
    monkeypatch.setattr(replicates, "continuity_correction", lambda terms: 0)
    monkeypatch.setattr(compare, "_draws", lambda spread: spread.draws[::3])


def assert_has(result, expected, unchecked=()):
    """A report may have gained members, and a comparison of few rows may now withhold its verdict."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            if key not in unchecked and not (key in VERDICTS and math.isnan(result[key])):
                # No score can differ by more than 1.
                is_cut_off = key in ("low", "high") and abs(result[key]) == 1
                assert_has(result[key], max(-1, min(value, 1)) if is_cut_off else value, unchecked)
    else:
        assert_same(result, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_each_state_loads_and_counts_on(kind):
    template, data = KINDS[kind]
    loaded, expected = ag.load_with_metadata(FIXTURES / f"{kind}.npz")
    assert type(loaded) is type(template)
    if kind == "full-sketch":  # the same summary now gives a better estimate
        low, high = loaded.bounds()
        assert low < expected["value"] < high
        assert loaded.compute() == pytest.approx(expected["value"], abs=0.005)
    else:
        assert_has(plain(loaded.compute()), expected["value"])
    assert loaded.rows == expected["rows"]
    feed(loaded, rows_for(data, seed=2))
    assert loaded.rows >= expected["rows"] + 50


@pytest.mark.parametrize("file", BUNDLED, ids=lambda file: file.name)
def test_a_file_of_each_metric_report_and_wrapper_loads_and_counts_on(file, tmp_path, monkeypatch):
    if "Compare-GroupBy" in file.name:  # a few rows in each group
        without_small_sample_corrections(monkeypatch)
    (path := tmp_path / "state.npz").write_bytes(file.read_bytes())
    loaded, expected = ag.load_with_metadata(path)
    assert_has(plain(loaded.compute()), expected["value"])
    assert loaded.rows == expected["rows"]
    loaded = ag.from_bytes(loaded.to_bytes())
    feed(loaded, rows_for(expected["data"], seed=2))
    # New queries are now dealt to a bootstrap's buckets by id, where that release drew them at random.
    redrawn = VERDICTS if "whole_queries" in file.name else ()
    assert_has(plain(loaded.compute()), expected["later_value"], redrawn)


def released(bundle, start):
    return next(file for file in BUNDLED if bundle in str(file) and start in file.name).read_bytes()


@pytest.fixture
def change_regression_report(monkeypatch):
    def change(members):
        usual = default.TASKS["regression"]
        monkeypatch.setitem(default.TASKS, "regression", lambda: members(usual()))
        storage._template.cache_clear()

    yield change
    storage._template.cache_clear()


@pytest.mark.parametrize("saved_again", [False, True])
def test_renaming_a_member_swaps_nothing(saved_again, change_regression_report):
    old = ag.from_bytes(data := released("reports", "report-regression.npz"))
    expected, data = old.compute(), old.to_bytes() if saved_again else data
    change_regression_report(lambda members: {"z": members.pop("mae"), "a": members.pop("r2"), **members})
    result = ag.from_bytes(data).compute()
    assert (result["z"], result["mse"], result["a"]) == (expected["mae"], expected["mse"], expected["r2"])


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_new_member_is_undefined_only_where_an_old_file_lacks_its_state(
    saved_again, change_regression_report
):
    old = ag.from_bytes(data := released("wrappers", "GroupBy-report-regression"))
    expected, data = old.compute(), old.to_bytes() if saved_again else data
    change_regression_report(lambda members: members | {"bias": ag.Bias(), "a": ag.R2(force_finite=True)})
    new = ag.GroupBy(ag.Report("regression", settings={}), by="country")
    new.update([1, 1], [3, 4], country=["fr", "de"])
    for merged in ag.from_bytes(data) + new, ag.from_bytes((new + ag.from_bytes(data)).to_bytes()):
        result = merged.compute()
        assert result["$jp"]["a"] == pytest.approx(expected["$jp"]["r2"])
        assert_same([result[country]["bias"] for country in ("$jp", "fr", "de")], [math.nan, math.nan, 3])
        assert math.isnan(merged.rollup().compute()["bias"])


def test_a_state_under_the_wrong_name_is_refused():
    header, arrays = unpack(filled(ag.R2(), "regression").to_bytes())
    first, second = header["state"]["states"]["states"]
    first["serves"], second["serves"] = second["serves"], first["serves"]
    with pytest.raises(ValueError, match="is not a Sums"):
        ag.from_bytes(pack(header, arrays))
    first["serves"] = second["serves"] = ["MAE() 1"]
    with pytest.raises(ValueError, match=r"no state for R2"):
        ag.from_bytes(pack(header, arrays))
