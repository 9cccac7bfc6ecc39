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
from aggregators.cli.names import fold
from aggregators.cli.results import Results, key_text

WRITERS = {"json": formats.as_json, "csv": formats.as_csv, "prometheus": formats.as_prometheus}
DATA_SUFFIXES = {".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".parquet"}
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
        if self.save:
            _check_target("--save", self.save, [] if may_replace_input else inputs)
        if self.html:
            _check_target("--html", self.html, [*inputs, *filter(None, [self.save])])

    def results(self, agg: ag.Aggregator) -> Results:
        results = Results(agg, self.level)
        if self.metrics:
            results.keep(self.metrics)
        return results

    def show(self, results: Results) -> None:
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

    def finish(self, results: Results, title: str) -> bool:
        """Write the page, the results and the notes. Returns whether the gates were passed."""
        agg = results.agg
        if self.html:
            from aggregators.display.html import page

            self.html.write_text(page(agg, title=title, level=self.level), encoding="utf-8", errors="replace")
        self.show(results)
        if agg.skipped:
            say(f"skipped {agg.skipped:,} row{'s' * (agg.skipped > 1)} with a missing value")
        for column, one, other in results.look_alikes(lambda key: fold(key_text(key)).rstrip(".")):
            say(f"{one!r} and {other!r} in {column!r} are separate groups; spell them alike if they are one")
        if not agg.rows:
            say("there are no rows to evaluate")
        passed = True
        for gate in self.gates:
            gate.check(results)
            failures = gate.failures(results)
            for failure in islice(failures, MOST_FAILURES):
                say(f"failed {failure}")
                passed = False
            if more := sum(1 for _ in failures):
                say(f"and {more:,} more")
        return passed


def _check_target(option: str, target: Path, in_use: Sequence[str | Path]) -> None:
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise Problem(f"{option} {target}: cannot write there; name a file in a folder that exists")
    if os.path.realpath(target) in map(os.path.realpath, in_use):
        raise Problem(f"{option} {target} would overwrite a file that is in use; choose another name")
    if target.exists() and DATA_SUFFIXES & set(target.suffixes):  # as in `--save *.csv`, with no name
        raise Problem(f"{option} {target} would overwrite a data file; choose another name")
