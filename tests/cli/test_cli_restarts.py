"""Resumed runs, torn lines, and states that were not made quite alike."""

import os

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
    for option in "--y-pred", "--y-true":
        assert f"resume with the same {option}" in run(*command, option, "other").stderr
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


@pytest.mark.parametrize(
    ("first", "rows", "options"),
    [
        ("am,0.5", "ham,0.2\nspam,0.7\n", "binary --pos-label spam"),
        ("ham\nam,0.5", "ham,0.2\nspam,0.7\n", "anomaly --pos-label spam"),
        ("ham,sp", "ham,ham\nspam,ham\n", "binary --pos-label spam"),
        ("cat", "cat,cat\ndog,cat\n", "multiclass"),
        ("-1,0.5", "0,0.2\n1,0.7\n", "binary"),
    ],
)
def test_a_torn_first_label_costs_one_line(tmp_path, first, rows, options):
    data = write(tmp_path, f"y_true,y_pred\n{first}\n{rows * 10}")
    found = values("evaluate", options, data, "--skip-bad-lines --metrics rows")
    assert found == {"rows": 20, "bad_lines": len(first.split())}


def test_a_torn_first_label_is_no_class_beside_named_columns(tmp_path):
    data = write(tmp_path, "y_true,p_cat,p_dog\nat,.5,.5\n" + "cat,.6,.4\ndog,.3,.7\n" * 5)
    found = values("evaluate multiclass", data, "--y-pred p_* --skip-bad-lines --metrics rows,accuracy")
    assert found == {"rows": 10, "accuracy": 1, "bad_lines": 1}


def test_labels_that_may_be_torn_must_be_listed(tmp_path):
    command = "evaluate binary --skip-bad-lines --metrics rows --pos-label"
    data = write(tmp_path, "y_true,y_pred\nam,0.5\nham,0.2\n")
    assert "--classes NEGATIVE,spam" in fault(command, "spam", data)
    assert values(command, "spam --classes ham,spam", data) == {"rows": 1, "bad_lines": 1}
    data = write(tmp_path, "y_true,y_pred\n" + "ham,0.2\nham,0.3\nspam,0.7\n" * 3)
    assert "neither is 'spm'" in fault(command, "spm", data)


def test_a_number_that_is_still_being_written_is_not_counted(tmp_path):
    command = "evaluate regression --skip-bad-lines --metrics rows,mae --resume --save", tmp_path / "state"
    for _ in range(2):
        data = write(tmp_path, "y_true,y_pred\n10,11\n20,2")
        assert values(*command, data) == {"rows": 1, "mae": 1, "bad_lines": 1}
    assert values(*command, write(tmp_path, "y_true,y_pred\n10,11\n20,21\n")) == {"rows": 2, "mae": 1}
    unfinished = write(tmp_path, "y_true,y_pred\n10,11\n20,2")
    assert "may be torn" in run("evaluate regression --every 1", unfinished).stderr


def test_a_torn_first_line_does_not_set_the_number_of_columns(tmp_path):
    data = write(tmp_path, "1\n20,21\n30,31\n")
    found = values("evaluate regression", data, "--no-header --y-true 1 --y-pred 2 --skip-bad-lines")
    assert (found["mae"], found["bad_lines"]) == (1, 1)


@pytest.mark.parametrize(("second", "is_refused"), [((50, 90), False), ((60, 90), True)])
def test_a_replay_of_pipes_with_a_gap_between_them_is_refused(tmp_path, second, is_refused):
    def piped(start, end):
        with write(tmp_path, lines(start, end)).open() as file:
            stdin = os.dup(0)
            os.dup2(file.fileno(), 0)
            try:
                return run("evaluate binary - --format json", RESUME, tmp_path / "state")
            finally:
                os.dup2(stdin, 0)
                os.close(stdin)

    piped(0, 50)
    piped(*second)
    replay = piped(0, 100)
    assert ("might count twice" in replay.stderr) == is_refused
    assert ag.load(tmp_path / "state").rows == (80 if is_refused else 100)


def test_max_jump_closes_the_windows_of_a_short_stream(tmp_path):
    data = write(tmp_path, "y_true,y_pred,t\n" + "".join(f"1,2,{t}\n" for t in (5, 30, 50, 75, 130)))
    command = "evaluate regression", data, "--time t --window 1m --lateness 10s --every 1h --metrics mae"
    assert [each["partial"] for each in values(*command)] == [True, True, True]
    assert [each["partial"] for each in values(*command, "--max-jump 2m")] == [False, False, True]


def test_resume_does_not_add_to_the_state_that_a_failed_run_was_replacing(tmp_path, monkeypatch):
    monkeypatch.setattr("aggregators.cli.readers.source.BLOCK_BYTES", 200)
    state = tmp_path / "state"
    run("evaluate binary", write(tmp_path, lines(0, 10), "monday"), "--save", state)
    run("evaluate binary", write(tmp_path, lines(10, 40) + "{\n", "tuesday"), "--save", state)
    tuesday = write(tmp_path, lines(10, 40), "tuesday")
    assert "hold different rows" in fault("evaluate binary", tuesday, RESUME, state)
    state.unlink()
    assert values("evaluate binary", tuesday, RESUME, state) == {"rows": 30}
