"""The `aggregators` command as a process of its own. Settings that hold for a whole process are made here."""

import io
import os
import signal
import sys

from aggregators.cli import CLOSED_OUTPUT, main


class _WithoutPandas:
    """Arrow imports pandas wherever it is installed, which costs more than reading a million rows."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the aggregators command does not load pandas", name=name)


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for keys that the terminal cannot show
    sys.meta_path.insert(0, _WithoutPandas())
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SystemExit as end:
        if end.code == CLOSED_OUTPUT:  # or Python would try the write again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


if __name__ == "__main__":
    run()
