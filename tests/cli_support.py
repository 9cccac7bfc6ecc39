"""Run the command inside the test's process."""

import json
import shlex
from pathlib import Path

import pytest

pytest.importorskip("pyarrow")
pytest.importorskip("typer")

EXAMPLE = Path(__file__).parent.parent / "examples" / "predictions.csv"
COLUMNS = "--y-true label --y-pred score"


def run(*parts):
    """Strings are split as a shell would; paths stay whole."""
    from typer.testing import CliRunner

    from aggregators.cli.app import app

    words = [word for part in parts for word in (shlex.split(part) if isinstance(part, str) else [str(part)])]
    return CliRunner().invoke(app, words, catch_exceptions=False)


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
