"""Run the command inside the test's process."""

import io
import json
import shlex
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("pyarrow")
pytest.importorskip("rich")

EXAMPLE = Path(__file__).parent.parent / "examples" / "predictions.csv"
COLUMNS = "--y-true label --y-pred score"


def run(*parts):
    """Strings are split as a shell would; paths stay whole."""
    from aggregators.cli import main

    words = [word for part in parts for word in (shlex.split(part) if isinstance(part, str) else [str(part)])]
    stdout, stderr = io.StringIO(newline=""), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as end:
        main(words)
    return SimpleNamespace(exit_code=end.value.code, stdout=stdout.getvalue(), stderr=stderr.getvalue())


def values(*parts):
    result = run(*parts, "--format json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def fault(*parts):
    """The one line with which the command refuses."""
    result = run(*parts)
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    return line


def write(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
