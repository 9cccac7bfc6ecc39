"""Resumed runs, torn lines, and states that were not made quite alike."""

import pytest
from cli_support import fault, run, values, write

import aggregators as ag

RESUME = "--metrics rows --resume --save"


def lines(start, end):
    return "".join(f'{{"y_true": {n % 2}, "y_pred": {n / 1000}, "other": 0.5}}\n' for n in range(start, end))


def test_a_replay_of_several_runs_counts_once(tmp_path):
    for name, (start, end) in enumerate([(0, 50), (50, 90), (90, 120), (0, 200), (0, 210)]):
        data = write(tmp_path, lines(start, end), str(name))
        assert values("evaluate binary", data, RESUME, tmp_path / "state") == {"rows": end}


def test_a_last_line_that_was_still_being_written_counts_once_it_is_whole(tmp_path):
    for content, rows in (lines(0, 11)[:-20], 10), (lines(0, 15), 15):
        data = write(tmp_path, content, "log")
        assert values("evaluate binary", data, "--skip-bad-lines", RESUME, tmp_path / "state")["rows"] == rows


def test_another_model_does_not_resume_a_state(tmp_path):
    command = "evaluate binary", write(tmp_path, lines(0, 10)), RESUME, tmp_path / "state"
    run(*command)
    assert "resume with the same --y-pred" in run(*command, "--y-pred other").stderr
    assert values(*command) == {"rows": 10}


@pytest.mark.parametrize("torn", ['_pred": 0.5}\n', "[0.2, 0.8]}\n"])
def test_a_log_may_be_joined_in_the_middle_of_a_line(tmp_path, torn):
    data = write(tmp_path, torn + lines(0, 10), "log")
    assert values("evaluate binary", data, "--skip-bad-lines --metrics rows") == {"rows": 10, "bad_lines": 1}


def test_a_whole_class_is_not_skipped_as_bad_lines(tmp_path):
    data = write(tmp_path, "y_true,y_pred\n" + "1,0.7\n0,0.1\n2,0.2\n" * 200)
    result = run("evaluate binary", data, "--skip-bad-lines")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "too many lines" in result.stderr


def test_states_merge_whatever_metrics_were_added(tmp_path):
    for n, options in enumerate(["", "--require mcc>-1", "--metrics ks", "--metrics brier_score"]):
        data = write(tmp_path, lines(10 * n, 10 * n + 10), f"{n}.jsonl")
        run("evaluate binary", data, options, "--save", tmp_path / str(n))
    expected = values("evaluate binary", write(tmp_path, lines(0, 30)), "--metrics auc,mcc,ks")
    found = values("merge", *(tmp_path / name for name in "012"), "--metrics auc,mcc,ks")
    assert found == pytest.approx(expected, nan_ok=True)
    assert "only some states have brier_score" in run("merge", tmp_path / "0", tmp_path / "3").stderr
    assert "what brier_score needs was not kept" in fault("merge", tmp_path / "0", "--metrics brier_score")


def test_two_spellings_of_true_are_not_two_groups(tmp_path):
    for key in "true", "TRUE":
        data = write(tmp_path, f"y_true,y_pred,new\n1,2,{key}\n")
        run("evaluate regression", data, "--by new --save", tmp_path / f"{key.isupper()}.state")
    assert "one spelling" in fault("merge", *tmp_path.glob("*.state"))
    assert values("merge", tmp_path / "True.state")[0]["new"] == "TRUE"


def test_a_period_that_cuts_a_window_is_remarked_on(tmp_path):
    data = write(tmp_path, "y_true,y_pred,t\n1,2,2025-03-01T10:40\n1,2,2025-03-01T11:40\n")
    run("evaluate regression", data, "--time t --window 1h --save", state := tmp_path / "state")
    assert not run("merge", state, "--total --start 2025-03-01T10:00 --end 2025-03-02").stderr
    assert "counted from 2025-03-01T11:00" in run("merge", state, "--total --start 2025-03-01T10:30").stderr
    assert (
        "counted until 2025-03-02T00:30"
        in run("merge", state, "--total --end 2025-03-02 --tz Asia/Kolkata").stderr
    )
    assert "is not before --end 2025-03-01" in fault("merge", state, "--start 2025-03-02 --end 2025-03-01")
    assert "same rows" in run("diff", state, state).stderr
    assert "confidence" in fault("diff", state, state, "--level 0.05")
    for time in "01.03.2025", "2025", "nan":
        assert "2025-03-01" in fault("merge", state, "--start", time)


def test_a_total_says_how_many_rows_came_late(tmp_path):
    windows = ag.Windowed(ag.MAE(), 100, lateness=1)
    for times in list(range(2000)), [5, 6]:
        windows.update(times, times, time=times)
    windows.save(tmp_path / "state")
    assert "without 2 rows" in run("merge", tmp_path / "state", "--total").stderr
    assert not run("merge", tmp_path / "state", "--total --start 100").stderr
