"""A ranking report that release 0.1.0 saved gives the members that it has gained, if its rows suffice."""

import zipfile

import numpy as np
import pytest
from saved_states import FIXTURES, filled

import aggregators as ag
from aggregators.testing import assert_same

FILES = [
    zipfile.Path(bundle, name)
    for bundle in (zipfile.ZipFile(FIXTURES / f"{group}.zip") for group in ("reports", "wrappers"))
    for name in bundle.namelist()
    if "report-ranking" in name
    and "mlnet" not in name
    and ("Rolling" in name or name[2:].startswith("-report"))
]


def test_there_are_files_of_rows_of_sums_and_of_a_window():
    assert len(FILES) == 4


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_new_members(file, tmp_path):
    (path := tmp_path / "state.npz").write_bytes(file.read_bytes())
    loaded, metadata = ag.load_with_metadata(path)
    expected = filled(loaded, metadata["data"]).compute()
    assert expected["recall@2"] > 0
    if not isinstance(loaded, ag.Rolling):
        loaded = loaded.fresh() + loaded
        if metadata["data"] != "ranking":
            expected = {name: value if "dcg" in name else np.nan for name, value in expected.items()}
    assert_same(ag.from_bytes(loaded.to_bytes()).compute(), expected)
