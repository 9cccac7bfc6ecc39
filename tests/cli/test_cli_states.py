"""No row is lost or counted twice by saving, resuming and merging."""

import shutil

import pytest
from cli_support import fault, run, values, write

import aggregators as ag


def rows(start, end):
    return "".join(f"{n},{n + n % 7}\n" for n in range(start, end))


def save(folder, name, content, *options):
    data = write(folder, "y_true,y_pred\n" + content, f"{name}.csv")
    (folder / "st").mkdir(exist_ok=True)
    return run("evaluate regression", data, "--save", folder / "st" / f"{name}.state", *options)


def total(*parts):
    return values("merge", *parts, "--metrics rows")["rows"]


def test_a_total_is_not_merged_with_its_parts(tmp_path):
    save(tmp_path, "a", rows(0, 10))
    save(tmp_path, "b", rows(10, 30))
    week = tmp_path / "st" / "week.state"
    assert total(tmp_path / "st", "--save", week) == 30
    assert "a.state and " in fault("merge", tmp_path / "st", "--save", week)
    assert ag.load(week).rows == 30
    assert total(tmp_path / "st", "--allow-overlap") == 60


def test_states_from_python_are_known_too(tmp_path):
    mae = ag.MAE()
    mae.update([1], [2])
    for name in "ab":
        mae.save(tmp_path / name)
    assert total(tmp_path, "--save", tmp_path / "week") == 2
    assert "hold the same rows" in fault("merge", tmp_path)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a", rows(0, 50)), ("copy", rows(0, 50)), ("a", rows(0, 500)), ("a", rows(0, 20))],
    ids=["again", "copied", "grown", "shorter"],
)
def test_one_file_evaluated_twice(tmp_path, name, content):
    save(tmp_path, "a", rows(0, 50))
    shutil.move(tmp_path / "st" / "a.state", tmp_path / "st" / "first.state")
    save(tmp_path, name, content)
    assert "hold the same rows" in fault("merge", tmp_path / "st")


def test_new_rows_under_an_old_name_are_new(tmp_path):
    save(tmp_path, "today", rows(0, 50))
    shutil.move(tmp_path / "st" / "today.state", tmp_path / "st" / "yesterday.state")
    save(tmp_path, "today", rows(50, 100))
    assert total(tmp_path / "st") == 100


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", 100)


def test_a_failed_runs_leftovers_count_once(tmp_path, small_blocks):
    save(tmp_path, "b", rows(100, 110))
    assert save(tmp_path, "a", rows(0, 50) + "1,oops\n").exit_code == 2
    partial = shutil.copy(tmp_path / "st" / "a.state.partial", tmp_path)
    assert total(tmp_path / "st") == 10
    save(tmp_path, "a", rows(0, 51))
    assert total(*(tmp_path / "st").iterdir()) == 61
    assert "hold the same rows" in fault("merge", tmp_path / "st", partial)


def test_resume_goes_on_after_a_fault_and_as_a_file_grows(tmp_path, small_blocks):
    save(tmp_path, "a", rows(0, 50) + "1,oops\n", "--resume")
    for end in 60, 60, 200:
        assert save(tmp_path, "a", rows(0, end), "--resume").exit_code == 0
        expected = {"rows": end, "mae": pytest.approx(sum(n % 7 for n in range(end)) / end)}
        assert values("merge", tmp_path / "st", "--metrics rows,mae") == expected
    assert "line 202" in save(tmp_path, "a", rows(0, 200) + "1,oops\n", "--resume").stderr
    assert "has changed since" in save(tmp_path, "a", rows(1, 300), "--resume").stderr
    assert "same task" in save(tmp_path, "a", rows(0, 200), "--resume --loss absolute").stderr
    assert total(tmp_path / "st") == 200


def test_resume_passes_over_a_copy_of_what_it_holds(tmp_path):
    save(tmp_path, "a", rows(0, 50))
    copy, state = shutil.copy(tmp_path / "a.csv", tmp_path / "b.csv"), tmp_path / "st" / "a.state"
    assert run("evaluate regression", copy, "--resume --save", state).exit_code == 0
    assert ag.load(state).rows == 50


def test_resume_reads_only_a_folders_new_parquet_files(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    (tmp_path / "parts").mkdir()
    for part in range(3):
        pq.write_table(pa.table({"y_true": [0], "y_pred": [part]}), tmp_path / "parts" / f"{part}.parquet")
        found = values("evaluate regression", tmp_path / "parts", "--resume --save", tmp_path / "state")
        assert found["mae"] == part / 2


def test_resume_with_nothing_new_or_with_another_model(tmp_path):
    data, state = write(tmp_path, "y_true,a,b\n1,2,3\n"), tmp_path / "state"
    for path in data, write(tmp_path, "", "empty.csv"):
        assert values("evaluate regression", path, "--y-pred a --resume --save", state)["mae"] == 1
    assert "the same --y-pred" in fault("evaluate regression", data, "--y-pred b --resume --save", state)


def test_a_metric_added_to_one_state_does_not_stop_a_merge(tmp_path):
    save(tmp_path, "a", rows(0, 10), "--require max_error<9")
    save(tmp_path, "b", rows(10, 30))
    assert total(tmp_path / "st") == 30
    assert "max_error" in run("merge", tmp_path / "st").stderr


def test_metadata_is_kept_or_named(tmp_path):
    for name, metadata in ("a", {"offset": 5}), ("b", None), ("c", [1]):
        ag.MAE().save(tmp_path / name, metadata)
    run("merge", tmp_path / "a", tmp_path / "b", "--save", tmp_path / "ab")
    assert ag.load_with_metadata(tmp_path / "ab")[1] == {"offset": 5}
    assert "metadata" in run("merge", tmp_path / "a", tmp_path / "c", "--save", tmp_path / "ac").stderr


def test_a_page_that_cannot_be_written_leaves_the_old_one(tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("aggregators.display.html.page", lambda *_, **__: "new")
    monkeypatch.setattr("os.fsync", no_space)
    page, data = write(tmp_path, "old", "page.html"), write(tmp_path, "y_true,y_pred\n1,2\n")
    for option in "--html", "--output":
        assert "No space" in fault("evaluate regression", data, option, page)
        assert page.read_text() == "old"


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ("--sample-weight u", "--sample-weight v", "the same --sample-weight"),
        ("--sample-weight u", "", "the same --sample-weight"),
        ("", "--sample-weight v", "made without weights"),
    ],
)
def test_resume_refuses_other_weights(tmp_path, first, then, message):
    data, state = write(tmp_path, "y_true,y_pred,u,v\n1,2,3,4\n"), tmp_path / "state"
    for _ in range(2):
        assert values("evaluate regression", data, f"{first} --resume --save", state)["mae"] == 1
    assert message in fault("evaluate regression", data, f"{then} --resume --save", state)


def test_rows_alone_are_exported_to_prometheus(tmp_path):
    data = write(tmp_path, "y_true,y_pred\n1,2\n3,3\n")
    text = run("evaluate regression", data, "--metrics rows --format prometheus").stdout
    assert "aggregators_rows 2.0" in text
    assert "aggregators_mae" not in text
