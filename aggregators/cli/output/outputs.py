"""What the commands do with a result: print or write it, make its page, and hold it to the gates."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import aggregators as ag
from aggregators.cli import catalogue
from aggregators.cli.errors import Problem, counted, library_refusals, printable, say
from aggregators.cli.output import formats
from aggregators.cli.output.gates import Gates
from aggregators.cli.output.results import Results
from aggregators.cli.saved.provenance import Input
from aggregators.core.questions import Interval
from aggregators.storage import atomic

DATA_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"}
NOTES = {  # on what was left out: the text, and what it counts
    "skipped": ("skipped {} with a missing value", "row"),
    "late": ("dropped {} that came after their window closed", "row"),
    "bad_lines": ("skipped {}", "bad line"),
}


class Destinations:
    """Where the result and the page go. The files are replaced whole, or not at all."""

    def __init__(self, given: Namespace) -> None:
        self.format: str = given.format
        self.metrics = [name.strip() for names in given.metrics for name in names.split(",") if name.strip()]
        self.output: Path | None = given.output
        self.html: Path | None = given.html
        self._save: Path | None = getattr(given, "save", None)
        self._has_printed = False

    def check(self, inputs: Sequence[str], may_replace_input: bool = False) -> None:
        """Refuse now what would otherwise fail after the last row."""
        if self.html and not find_spec("matplotlib"):
            raise Problem('--html needs an extra; in the project\'s folder, run pip install ".[plot]"')
        in_use: list[str | Path] = list(inputs)
        for option, target in ("--save", self._save), ("--html", self.html), ("--output", self.output):
            if target:
                _check_target(option, target, [] if may_replace_input and option == "--save" else in_use)
                in_use.append(target)

    def keep_existing_files(self) -> None:
        """For a run that was stopped: its result must not replace that of one that finished."""
        for option in "html", "output":
            if (target := getattr(self, option)) and target.is_file():
                say(f"{target} is left as it was")
                setattr(self, option, None)

    def write(self, text: str) -> None:
        if self.output:
            return _replace(self.output, text)
        if self._has_printed and self.format != "json":
            text = "\n" + text
        if self.format != "table" and sys.stdout.isatty():
            text = "\n".join(map(printable, text.split("\n")))
        if self.format == "table" or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write(text)
        else:  # programs expect UTF-8, whatever the terminal's encoding is
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.flush()
        self._has_printed = True

    def write_page(self, text: str) -> None:
        assert self.html
        _replace(self.html, text)


class Outputs(Destinations):
    """The outputs of `evaluate` and `merge`."""

    def __init__(self, given: Namespace, sequential: bool = False) -> None:
        super().__init__(given)
        if given.interval is not None and not 0 < given.interval < 1:
            raise Problem(f"--interval takes a level between 0 and 1, such as 0.95, not {given.interval:g}")
        self._sequential = sequential
        self.level: float | None = given.interval
        self.interval = Interval(given.interval, sequential) if given.interval else None
        self.gates = Gates(given.require, given.min_rows)
        self.named = [*self.metrics, *(gate.name for gate in self.gates.conditions)]

    def results(self, agg: ag.Aggregator, inputs: Sequence[Input] = (), final: bool = False) -> Results:
        bad_lines = sum(each.bad_lines for each in inputs)
        results = Results(agg, self.interval, {"bad_lines": bad_lines})
        if final:
            results.refuse_misspelt_predictions()
            results.refuse_two_spellings_of_booleans()
        if self.metrics:
            results.keep(self.metrics)
        elif final and inputs and all(each.only_labels for each in inputs):
            say("the predictions are all 0 or 1, so metrics that need scores are not shown")
            results.keep(catalogue.of_binary_labels(results.members))
        return results

    def text(self, results: Results, closed: Sequence[ag.Aggregator] = ()) -> str:
        """`closed` are windows that have been taken out, of which Prometheus gets each group's latest."""
        lines, compares = results.shown, bool(results.comparison)
        if self.format == "json":
            return formats.as_json(lines, results.left_out, results.shows_rows, compares)
        if self.format == "csv":
            return formats.as_csv(lines.by_metric() if compares else lines, results.left_out)
        if self.format == "table":
            from aggregators.cli.output.terminal import as_table

            return as_table(results, for_file=bool(self.output))
        from aggregators import prometheus

        shown = {value.path[0] for value in lines.values if value.path}
        members = [name for name in results.members if name in shown]
        bad_lines = {name: count for name, count in results.left_out.items() if name == "bad_lines"}
        with library_refusals():
            collector = prometheus.Collector(
                lambda: [*closed, results.agg],
                level=self.level,
                metrics=None if lines is results.lines else members,
                status=lambda: bad_lines,
            )
            return prometheus.exposition(collector)

    def finish(self, results: Results, text: str, title: str) -> bool:
        """Write the page, the text and the notes. Returns whether the gates were passed."""
        agg, bad_lines = results.agg, results.left_out.get("bad_lines")
        if self.html:
            from aggregators.display.html import page

            title += f", without {counted(bad_lines, 'bad line')}" if bad_lines else ""
            self.write_page(page(agg, title=title, level=self.level, sequential=self._sequential))
        self.write(text)
        for reason, count in results.left_out.items():
            if reason in NOTES:
                note, noun = NOTES[reason]
                say(note.format(counted(count, noun)))
        for note in results.look_alikes():
            say(note)
        if not agg.rows:
            say("there are no rows to evaluate")
        self.gates.test(results)
        return self.gates.verdict()


def _replace(path: Path, text: str) -> None:
    with atomic.replacing(path) as file:
        file.write(text.encode(errors="replace"))


def _check_target(option: str, target: Path, in_use: Sequence[str | Path]) -> None:
    if target.exists() and not (target.is_file() or target.is_dir()):  # such as /dev/stdout
        return
    if target.is_dir() or not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise Problem(f"{option} {target}: cannot write there; name a file in a folder that exists")
    if os.path.realpath(target) in map(os.path.realpath, in_use):
        raise Problem(f"{option} {target} would overwrite a file that is in use; choose another name")
    # As in `--save *.csv`, where the name was forgotten. A result may well be CSV or JSON.
    is_data = target.is_file() and target.suffix != ".state" and DATA_SUFFIXES & set(target.suffixes)
    if is_data and option != "--output":
        raise Problem(f"{option} {target} would overwrite a data file; choose another name")
