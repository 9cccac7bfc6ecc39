"""The command as a real process: pipes, signals, terminals and the HTML page."""

import gzip
import json
import os
import pty
import select
import signal
import subprocess
import sys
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


def test_a_closed_output_ends_it_quietly():
    with started("--format", "csv") as process:
        process.stdout.close()
        process.stdin.write(b"label,score\n1,2\n")
        process.stdin.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")


def test_a_reader_of_updates_that_leaves_costs_no_rows(tmp_path):
    with started("--every", "0.1", "--format", "json", "--save", tmp_path / "state") as process:
        process.stdout.close()
        process.stdin.write(b"label,score\n1,2\n")
        assert (process.wait(PATIENCE), process.stderr.read()) == (141, b"")
    assert ag.load(tmp_path / "state").rows == 1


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
