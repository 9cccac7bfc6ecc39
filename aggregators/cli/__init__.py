"""The `aggregators` command: files in, tables out."""

import io
import sys
from importlib.util import find_spec

NEEDED = ("typer", "rich", "pyarrow", "prometheus_client")


class _WithoutPandas:
    """Arrow imports pandas wherever it is installed, which costs more than reading a million rows."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the aggregators command does not load pandas", name=name)


def main() -> None:
    """Run the command with the process's arguments."""
    if not all(map(find_spec, NEEDED)):
        print("The aggregators command needs an extra: pip install 'aggregators[cli]'", file=sys.stderr)
        sys.exit(2)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for keys that the terminal cannot show
    sys.meta_path.insert(0, _WithoutPandas())

    from aggregators.cli.app import app

    app(prog_name="aggregators")
