"""Questions to an archive of groups and windows, local time, and alerts."""

import json

import numpy as np
import pytest
from cli_support import fault, run, values, write
from sklearn import metrics

import aggregators as ag

pd = pytest.importorskip("pandas")


def week(seed, broken=None):
    """Hourly rows around the change of clocks on 30 March 2025."""
    random = np.random.default_rng(seed)
    times = pd.Timestamp("2025-03-28", tz="UTC") + pd.to_timedelta(random.integers(0, 96, 3000), "h")
    frame = pd.DataFrame({"t": times, "country": random.choice(["DE", "FR"], 3000), "app": times.hour % 2})
    frame["y_true"] = random.integers(0, 2, 3000)
    signal = frame["y_true"] * (frame["country"] != broken)
    return frame.assign(y_pred=(signal + 2 * random.random(3000)) / 3)


ROWS = week(0)


def auc(rows):
    return pytest.approx(metrics.roc_auc_score(rows["y_true"], rows["y_pred"]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    for name, rows in ("hours", ROWS), ("steady", week(1)), ("broken", week(2, "FR")):
        rows.to_csv(folder / f"{name}.csv", index=False)
        options = "--by country,app --time t --window 1h --format csv --metrics rows --save"
        assert run("evaluate binary", folder / f"{name}.csv", options, folder / name).exit_code == 0
    return folder


def test_one_group_over_some_days(folder):
    question = "--where country=DE --start 2025-03-29 --end 2025-03-31T06:00"
    rows = ROWS[(ROWS["country"] == "DE") & (ROWS["t"] >= "2025-03-29") & (ROWS["t"] < "2025-03-31 06:00")]
    assert values("merge", folder / "hours", question, "--total --metrics auc,ks")["auc"] == auc(rows)
    groups = values("merge", folder / "hours", question, "--by app --metrics mcc")
    assert {group["app"]: group["mcc"] for group in groups} == {
        str(app): pytest.approx(metrics.matthews_corrcoef(each["y_true"], each["y_pred"] > 0.5))
        for app, each in rows.groupby("app")
    }


def test_a_period_that_cuts_windows_is_pointed_out(folder):
    notes = run("merge", folder / "hours", "--total --start 2025-03-29T10:30 --end 2025-03-29T12:30").stderr
    assert ("from 2025-03-29T11:00:00Z" in notes, "until 2025-03-29T13:00:00Z" in notes) == (True, True)
    assert run("merge", folder / "hours", "--total --start 2025-03-29 --end 2025-03-30").stderr == ""


def test_local_days_from_rows_and_from_hours(folder):
    days = ROWS.groupby(ROWS["t"].dt.tz_convert("Europe/Berlin").dt.normalize())
    expected = [{"window": day.isoformat(), "rows": len(rows), "auc": auc(rows)} for day, rows in days]
    local = "--window 1d --tz Europe/Berlin --metrics auc"
    assert values("evaluate binary", folder / "hours.csv", "--time t", local) == expected
    assert values("merge", folder / "hours", "--total", local) == expected
    assert values("merge", folder / "hours", "--total --start 2025-03-30", local) == expected[2:]


@pytest.mark.parametrize(
    ("time", "options", "day"),
    [
        ("2025-03-01", "", "2025-03-01"),
        ("1 Mar 2025", "", "2025-03-01"),
        ("2025-03-01 01:00", "", "2025-02-28"),
        ("2025-03-01 01:00", "--local-times", "2025-03-01"),
        ("1 Mar 2025 1:00 AM", "--local-times", "2025-03-01"),
        ("1 Mar 2025 1:00 UTC", "--local-times", "2025-02-28"),
    ],
)
def test_dates_and_times_without_an_offset_under_a_zone(tmp_path, time, options, day):
    path = write(tmp_path, f"y_true,y_pred,t\n1,1,{time}\n")
    (found,) = values("evaluate regression", path, "--time t --window 1d --tz America/New_York", options)
    assert found["window"] == f"{day}T00:00:00-05:00"


def test_parts_of_one_archive_merge_unless_they_share_rows(folder, tmp_path):
    parts = {"de": "--where country=DE", "early": "--where country=FR --end 2025-03-30"}
    parts |= {"late": "--where country=FR --start 2025-03-30"}
    for name, question in parts.items():
        run("merge", folder / "hours", question, "--format csv --save", tmp_path / name)
    assert values("merge", tmp_path, "--total")["auc"] == auc(ROWS)
    assert "hold the same rows" in fault("merge", tmp_path / "late", folder / "hours")
    assert "would overwrite" in fault("merge", tmp_path / "de", "--total --save", tmp_path / "de")


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("--where contry=DE", "did you mean 'country'?"),
        ("--where country=de", "no group has country='de'"),
        ("--where DE", "KEY=VALUE"),
        ("--start yesterday", "--start takes a time"),
        ("--start 20250329", "may be a date or seconds"),
        ("--start 2025-03-30 --end 2025-03-29", "is not before --end"),
        ("--window 90m", "window"),
        ("--metrics brier_score", "give evaluate the same --metrics"),
    ],
)
def test_questions_that_cannot_be_answered(folder, question, message):
    assert message in fault("merge", folder / "hours", question)


@pytest.mark.parametrize("step", ["", "--step 250s"])
def test_closed_windows_and_the_open_state_hold_each_row_once(tmp_path, monkeypatch, step):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", 4000)
    rows = "".join(f"0,{t % 11},{t % 3},{5 if t % 1000 == 999 else t}\n" for t in range(3000))
    command = (
        "evaluate regression",
        write(tmp_path, "y_true,y_pred,k,t\n" + rows),
        "--by k --time t --window 500s",
    )
    saved = "--archive", tmp_path / "closed", "--save", tmp_path / "open"
    result = run(*command, step, "--lateness 5s --every 1us --format json --require mae<1", *saved)
    assert (result.exit_code, "dropped 3 rows" in result.stderr) == (1, True)
    assert len(json.loads(result.stdout.splitlines()[-1])) <= 12

    def windows(*parts):
        found = values(*parts, "--metrics mae")
        return {(each["k"], each["window"]): (each["rows"], round(each["mae"], 9)) for each in found}

    merged = windows("merge", tmp_path / "closed", tmp_path / "open")
    write(
        tmp_path,
        "y_true,y_pred,k,t\n" + "".join(r for n, r in enumerate(rows.splitlines(True)) if n % 1000 < 999),
    )
    assert merged == windows(*command, step)


def test_questions_to_a_saved_label_join(tmp_path):
    join = ag.LabelJoin(ag.GroupBy(ag.report("regression"), "k"), on="id")
    join.update_predictions(id=[1, 2, 3], y_pred=[1, 2, 3], k=["a", "b", "b"])
    join.update_labels(id=[1, 2], y_true=[2, 5])
    join.save(state := tmp_path / "state")
    assert "1 waiting" in run("merge", state).stdout
    assert values("merge", state, "--total --metrics mae")["mae"] == 2
    assert values("merge", state, "--where k=b --metrics mae")[0]["mae"] == 3
    assert values("diff", state, state, "--metrics mae")[0]["worse"] is False


def test_min_rows_keeps_gates_off_small_lines(tmp_path):
    command = "evaluate regression", write(tmp_path, "y_true,y_pred,k\n1,1,a\n1,1,a\n1,9,b\n"), "--by k"
    assert [run(*command, f"--require mae<1 --min-rows {n}").exit_code for n in (1, 2, 3)] == [1, 0, 1]


def test_diff_names_the_group_that_got_worse(folder, tmp_path):
    options = "--by country --metrics auc"
    assert run("diff", folder / "hours", folder / "steady", options).exit_code == 0
    result = run(
        "diff", folder / "hours", folder / "broken", options, "--format json --output", tmp_path / "out"
    )
    first, second = json.loads((tmp_path / "out").read_text())
    assert (result.exit_code, result.stdout) == (1, "")
    assert (first["country"], first["worse"], second["worse"]) == ("FR", True, False)
    assert first["before"] == auc(ROWS[ROWS["country"] == "FR"])
    assert "1 of 2 lines worse" in run("diff", folder / "hours", folder / "broken", options).stdout
    (germany,) = values(
        "diff", folder / "hours", folder / "broken", "--where country=DE --total --metrics auc"
    )
    assert germany["before"] == auc(ROWS[ROWS["country"] == "DE"])
    assert "the same rows" in run("diff", folder / "hours", folder / "hours", options).stderr
    assert "such as 0.95" in fault("diff", folder / "hours", folder / "steady", "--level 0.05")
    assert "--min-rows" in fault("diff", folder / "hours", folder / "broken", options, "--min-rows 5000")
