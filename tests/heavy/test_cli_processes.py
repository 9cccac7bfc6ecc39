"""The command as a real process: pipes, signals, terminals and the HTML page."""

import gzip
import json
import os
import pty
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import aggregators as ag

ROOT = Path(__file__).parent.parent.parent
EXAMPLE = ROOT / "examples" / "predictions.csv"
COMMAND = [sys.executable, "-m", "aggregators"]
PIPED = [*COMMAND, "evaluate", "regression", "-", "--y-true", "label", "--y-pred", "score"]
PATIENCE = 60  # seconds


@contextmanager
def started(*options, stderr=subprocess.PIPE):
    pipe, env = subprocess.PIPE, os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*PIPED, *options], cwd=ROOT, stdin=pipe, stdout=pipe, stderr=stderr, bufsize=0, env=env
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def next_mae(process):
    assert select.select([process.stdout], [], [], PATIENCE)[0], "nothing was printed"
    return json.loads(process.stdout.readline())["mae"]


@pytest.mark.parametrize(
    ("first", "second", "stop"),
    [
        (b"label,score\n1,2\n1,", b"4\n1,10", signal.SIGINT),
        (b'{"label": 1, "score": 2}\n{"label"', b': 1, "score": 4}\n{"la', signal.SIGTERM),
    ],
    ids=["csv", "json"],
)
def test_a_live_pipe_shows_whole_rows_as_they_come_and_a_signal_saves_them(tmp_path, first, second, stop):
    with started("--every", "0.1s", "--format", "json", "--save", tmp_path / "state") as process:
        process.stdin.write(first)
        assert next_mae(process) == 1
        process.stdin.write(second)
        assert next_mae(process) == 2
        process.send_signal(stop)
        assert next_mae(process) == 2
        assert process.wait(PATIENCE) == 128 + stop
        assert process.stderr.read() == b"aggregators: stopped after 2 rows\n"
    assert ag.load(tmp_path / "state").rows == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (b"label,score\n1,2\n1,x\n", b"standard input, line 3"),
        (b"label,p\n" + b"1,2\n" * 12, b"no column 'score'"),
    ],
    ids=["value", "header"],
)
def test_a_fault_does_not_wait_for_the_pipe_to_close(rows, message):
    with started() as process:
        process.stdin.write(rows)
        assert process.wait(PATIENCE) == 2
        (line,) = process.stderr.read().splitlines()
        assert message in line


@pytest.mark.parametrize("form", ["csv", "gzip", "parquet"])
def test_many_blocks_through_a_pipe(tmp_path, form):
    import pyarrow.csv
    import pyarrow.parquet

    content = b"label,score\n" + b"1,2\n" * 1_000_000 + b"1,2.5\n" * 1_000_000
    if form == "parquet":
        table = pyarrow.csv.read_csv(pyarrow.BufferReader(content))
        pyarrow.parquet.write_table(table, tmp_path / "rows")
        content = (tmp_path / "rows").read_bytes()
    content = gzip.compress(content) if form == "gzip" else content
    options = ["--format", "json", "--jobs", "3", "--require", "rows==2000000"]
    assert json.loads(subprocess.check_output([*PIPED, *options], input=content, cwd=ROOT))["mae"] == 1.25


def test_progress_shows_on_a_terminal_only():
    ours, theirs = pty.openpty()
    with started("--format", "json", stderr=theirs) as process, open(ours, "rb", buffering=0) as terminal:
        os.close(theirs)
        process.stdin.write(b"label,score\n1,2\n1,4\n")
        shown = b""
        while b"2 rows" not in shown:
            assert select.select([terminal], [], [], PATIENCE)[0]
            shown += terminal.read(4096)
        assert json.loads(process.communicate(timeout=PATIENCE)[0])["mae"] == 2


def test_a_reader_of_updates_that_leaves_costs_no_rows(tmp_path):
    with started("--every", "0.1", "--format", "json", "--save", tmp_path / "state") as process:
        process.stdout.close()
        process.stdin.write(b"label,score\n1,2\n")
        assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")
    assert ag.load(tmp_path / "state").rows == 1


@pytest.mark.parametrize("form", ["table", "csv"])
def test_every_format_ends_quietly_under_head(form):
    with started("--format", form) as process:
        process.stdout.close()
        process.stdin.write(b"label,score\n1,2\n")
        process.stdin.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")


def rows(start, end):
    return b"label,score\n" + b"".join(b"0,%d\n" % n for n in range(start, end))


def until_mae(process, mae):
    while next_mae(process) != mae:
        pass


def test_a_live_run_survives_being_killed(tmp_path):
    state = tmp_path / "state"
    live = "--every", "0.05", "--format", "json", "--save", state
    # New rows, a replay from the start that goes further, and new rows again.
    for start, end, stop in (0, 50, signal.SIGKILL), (0, 100, signal.SIGHUP), (100, 101, signal.SIGKILL):
        with started(*live, "--resume") as process:
            process.stdin.write(rows(start, end))
            until_mae(process, (end - 1) / 2)
            process.send_signal(stop)
            process.wait(PATIENCE)
        assert ag.load(state).rows == end
    with started(*live) as process:
        assert process.wait(PATIENCE) == 2
        assert b"--resume" in process.stderr.read()


def test_a_stopped_run_replaces_nothing_whole(tmp_path):
    state, output = tmp_path / "state", tmp_path / "output"
    subprocess.run([*PIPED, "--save", state, "--output", output], input=rows(0, 3), cwd=ROOT, check=True)
    before = state.read_bytes(), output.read_bytes()
    with started("--save", state, "--output", output) as process:
        process.stdin.writelines([b"label,score\n", *[b"0,1\n" * 1000] * 5000])  # more than can wait unread
        process.terminate()
        assert process.wait(PATIENCE) == 143
    assert (state.read_bytes(), output.read_bytes()) == before
    assert ag.load(f"{state}.partial").rows > 0


def test_windows_close_and_are_archived_on_an_endless_pipe(tmp_path):
    state, archive, output = tmp_path / "live.state", tmp_path / "closed", tmp_path / "metrics.prom"
    options = "--time", "t", "--time-format", "s", "--window", "1000s", "--lateness", "10s", "--every", "0.05"
    files = "--save", state, "--archive", archive, "--format", "prometheus", "--output", output
    with started(*options, *files, "--skip-bad-lines") as process:
        process.stdin.write(b"label,score,t\n")
        for start in range(0, 4000, 500):
            process.stdin.write(b"".join(b"0,%d,%d\n" % (t // 1000, t) for t in range(start, start + 500)))
            wait_for(lambda end=start + 500: state.exists() and ag.load(state).rows == end)
        process.stdin.write(b"0,\n0,9,5\n")
        wait_for(lambda: "aggregators_late 1.0" in output.read_text())
        assert all(
            line in output.read_text() for line in ("aggregators_mae 2.0", "aggregators_bad_lines 1.0")
        )
        process.terminate()
        assert process.wait(PATIENCE) == 143
    assert len(ag.load(state).compute()) == 1
    merged = subprocess.check_output(
        [*COMMAND, "merge", tmp_path / "closed", state, "--format=json"], cwd=ROOT
    )
    windows = [(each["rows"], each["mae"], each["partial"]) for each in json.loads(merged)]
    assert windows == [(1000, n, n == 3) for n in range(4)]


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_updates_have_sequential_intervals():
    with started("--every", "9", "--interval", "0.95", "--format", "json") as process:
        found = json.loads(process.communicate(rows(0, 500), PATIENCE)[0])
    report = ag.report("regression")
    report.update([0] * 500, list(range(500)))
    assert [found["mae_low"], found["mae_high"]] == pytest.approx(report.interval(sequential=True)["mae"])


def test_the_page_of_a_diff(tmp_path):
    for name, start in ("before", 0), ("after", 100):
        subprocess.run(
            [*PIPED, "--save", tmp_path / name], input=rows(start, start + 99), cwd=ROOT, check=True
        )
    command = [*COMMAND, "diff", tmp_path / "before", tmp_path / "after", "--html", tmp_path / "page.html"]
    assert subprocess.run(command, cwd=ROOT).returncode == 1
    assert "after against before" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_ascii_terminal_gets_escapes():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    rows = "label,score,k\n1,2,Zoë\n".encode()
    assert rb"Zo\xeb" in subprocess.check_output([*PIPED, "--by", "k"], input=rows, cwd=ROOT, env=env)


def test_help_loads_no_numeric_library():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "evaluate", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "--y-true" in result.stdout
    assert not {"numpy", "pyarrow"} & set(result.stderr.split())


@pytest.mark.parametrize("options", [["--by", "segment", "--interval", "0.95"], ["--compare", "baseline"]])
def test_html(tmp_path, options):
    columns = ["--y-true", "label", "--y-pred", "score"]
    page = tmp_path / "report.html"
    subprocess.run(
        [*COMMAND, "evaluate", "binary", EXAMPLE, *columns, *options, "--html", page], cwd=ROOT, check=True
    )
    assert all(text in page.read_text(encoding="utf-8") for text in ("predictions.csv", "0.838"))
