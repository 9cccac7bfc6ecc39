"""What both commands do with an aggregator: print it, save it, make its page, and hold it to the gates."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import aggregators as ag
from aggregators.cli import formats
from aggregators.cli.errors import Problem, printable, say
from aggregators.cli.gates import Gate
from aggregators.cli.results import Results

WRITERS = {"json": formats.as_json, "csv": formats.as_csv, "prometheus": formats.as_prometheus}
MOST_FAILURES = 20  # shown for each gate


@dataclass
class Outputs:
    format: str
    metrics: list[str]
    level: float | None
    gates: list[Gate]
    save: Path | None
    html: Path | None
    _has_printed: bool = False

    def check(self, inputs: Sequence[str], may_replace_input: bool = False) -> None:
        """Refuse now what would otherwise fail after the last row."""
        if self.level is not None and not 0 < self.level < 1:
            raise Problem(f"--interval takes a level between 0 and 1, such as 0.95, not {self.level:g}")
        if self.html and not find_spec("matplotlib"):
            raise Problem("--html needs an extra: pip install 'aggregators[plot]'")
        for path in inputs:
            if path != "-" and not os.access(path, os.R_OK):
                raise Problem("no such file, or no right to read it", file=path)
            if os.path.isdir(path):
                raise Problem(f"this is a folder; name its files, as in {os.path.join(path, '*')}", file=path)
        if len({os.path.realpath(path) for path in inputs}) < len(inputs):
            raise Problem("a file is named twice, so its rows would count twice; name it once")
        for option, target in {"--save": self.save, "--html": self.html}.items():
            if target is None:
                continue
            if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
                raise Problem(f"{option} {target}: cannot write there; name a file in a folder that exists")
            taken = [] if option == "--save" and may_replace_input else list(inputs)
            taken += [str(self.save)] if option == "--html" and self.save else []
            if os.path.realpath(target) in map(os.path.realpath, taken):
                raise Problem(f"{option} {target} would overwrite a file that is in use; choose another name")

    def show(self, agg: ag.Aggregator) -> Results:
        results = Results(agg, self.level)
        if self.metrics:
            results.keep(self.metrics)
        if self._has_printed and self.format != "json":
            print()
        if self.format in WRITERS:
            text = WRITERS[self.format](results)
            if sys.stdout.isatty():
                text = "\n".join(map(printable, text.split("\n")))
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode())
        else:
            from aggregators.cli.terminal import print_tables

            print_tables(results)
        sys.stdout.flush()
        self._has_printed = True
        return results

    def finish(self, agg: ag.Aggregator, title: str) -> bool:
        """Write everything. Returns whether the gates were passed."""
        if self.save:  # first, so that nothing below can cost the rows
            agg.save(self.save)
        if self.html:
            from aggregators.display.html import page

            self.html.write_text(page(agg, title=title, level=self.level), encoding="utf-8", errors="replace")
        results = self.show(agg)
        if agg.skipped:
            say(f"skipped {agg.skipped:,} row{'s' * (agg.skipped > 1)} with a missing value")
        for column, one, other in results.look_alikes():
            say(f"{one!r} and {other!r} in {column!r} are separate groups; spell them alike if they are one")
        if not agg.rows:
            say("there are no rows to evaluate")
        passed = True
        for gate in self.gates:
            failures = gate.failures(results)
            for failure in islice(failures, MOST_FAILURES):
                say(f"failed {failure}")
                passed = False
            if more := sum(1 for _ in failures):
                say(f"and {more:,} more")
        return passed
