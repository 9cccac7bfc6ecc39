"""The `aggregators` command: files in, tables out."""

import csv
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from aggregators.cli import arguments
from aggregators.cli.errors import Problem, say

NEEDED = ("rich", "pyarrow", "prometheus_client", "python_calamine")
CLOSED_OUTPUT = 141  # the status of a process that SIGPIPE ends


def main(words: Sequence[str] | None = None) -> None:
    """Run the command, by default with the process's arguments, and exit with its status."""
    field_limit = csv.field_size_limit(2**31 - 1)  # the readers have a limit of their own
    try:
        status = _run(sys.argv[1:] if words is None else words)
    except BrokenPipeError:  # as under `| head`
        status = CLOSED_OUTPUT
    except (Problem, OSError) as error:
        say(str(error))
        status = 2
    except MemoryError:
        say("out of memory; pass --fixed-memory, or use fewer groups or windows")
        status = 2
    finally:
        csv.field_size_limit(field_limit)
    sys.exit(status)


def _run(words: Sequence[str]) -> int:
    command, given = arguments.parse(words)
    if not all(map(find_spec, NEEDED)):
        raise Problem('the command needs an extra; in the project\'s folder, run pip install ".[cli]"')
    from aggregators.cli import commands  # only now, so that --help is quick

    return commands.BY_NAME[command](given)
