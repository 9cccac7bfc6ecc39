"""The package installs and runs outside the checkout, on NumPy alone."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PROGRAM = """
import importlib.resources, aggregators as ag
assert all((importlib.resources.files(ag) / name).is_file() for name in ("py.typed", "__init__.pyi"))
rolling = ag.Rolling(ag.AUC(), 4)
rolling.update([1, 0, 0, 1, 1], [0.0, 0.1, 0.4, 0.35, 0.8])
print(ag.from_bytes(rolling.to_bytes()).compute())
"""


def run(*command, cwd, check=True):
    return subprocess.run(command, cwd=cwd, check=check, capture_output=True, text=True)


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", [wheel, lambda _: f"git+{CHECKOUT.as_uri()}"], ids=["wheel", "git"])
def test_installs_and_runs(source, tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    programs = tmp_path / "env" / "bin"
    run(programs / "pip", "install", "-q", source(tmp_path), cwd=tmp_path)
    assert run(programs / "python", "-c", PROGRAM, cwd=tmp_path).stdout == "0.75\n"
    without_extra = run(programs / "aggregators", "metrics", cwd=tmp_path, check=False)
    assert without_extra.returncode
    assert 'pip install ".[cli]"' in without_extra.stderr
