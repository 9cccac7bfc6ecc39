"""Every file that a release wrote still opens, with the values that the release computed."""

import zipfile

import pytest
from saved_states import FIXTURES, KINDS, feed, plain, rows_for

import aggregators as ag
from aggregators.testing import assert_same

BUNDLED = [
    zipfile.Path(bundle, name)
    for bundle in map(zipfile.ZipFile, sorted(FIXTURES.parent.glob("format-*/*.zip")))
    for name in bundle.namelist()
]


def assert_has(result, expected):
    """A report may have gained members since the file was written."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_has(result[key], value)
    else:
        assert_same(result, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_each_state_loads_and_counts_on(kind):
    template, data = KINDS[kind]
    loaded, expected = ag.load_with_metadata(FIXTURES / f"{kind}.npz")
    assert type(loaded) is type(template)
    assert_has(plain(loaded.compute()), expected["value"])
    assert loaded.rows == expected["rows"]
    feed(loaded, rows_for(data, seed=2))
    assert loaded.rows >= expected["rows"] + 50


@pytest.mark.parametrize("file", BUNDLED, ids=lambda file: file.name)
def test_a_file_of_each_metric_report_and_wrapper_loads_and_counts_on(file, tmp_path):
    (path := tmp_path / "state.npz").write_bytes(file.read_bytes())
    loaded, expected = ag.load_with_metadata(path)
    assert_has(plain(loaded.compute()), expected["value"])
    assert loaded.rows == expected["rows"]
    loaded = ag.from_bytes(loaded.to_bytes())
    feed(loaded, rows_for(expected["data"], seed=2))
    assert_has(plain(loaded.compute()), expected["later_value"])
