"""`aggregators evaluate`."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import compress
from typing import Any

import aggregators as ag
from aggregators.cli.errors import EmptyFile, LateWeights, Problem, counted, flag, library_refusals, say
from aggregators.cli.options import WITH_CLASSES
from aggregators.cli.output.outputs import Outputs
from aggregators.cli.paths import input_files, title
from aggregators.cli.request import Request, Roles
from aggregators.cli.rows import label_file, labels
from aggregators.cli.rows.feed import Feed
from aggregators.cli.rows.files import Files
from aggregators.cli.saved import states
from aggregators.cli.saved.saving import Saving
from aggregators.inputs.durations import length
from aggregators.inputs.times import SECOND

CHECKPOINT_SECONDS = 10  # under --resume, where --every names no period

Tick = Callable[[str, float], None]


def evaluate(given: Namespace) -> int:
    """Files are read again from their start if a column of weights turns up late."""
    try:
        return Evaluation(given).run()
    except EmptyFile:
        if not (given.resume and (earlier := Saving(given, from_pipe=False).earlier)):
            raise
        outputs = Outputs(given, sequential=bool(given.every))  # nothing is new, so show the state as it is
        results = outputs.results(earlier.agg, earlier.inputs)
        return int(not outputs.finish(results, outputs.text(results), title(given.operands)))
    except LateWeights:
        if given.resume or not all(map(os.path.isfile, input_files(given.operands))):
            raise
        given.sample_weight = Request(given).usual_name("sample_weight")
        return Evaluation(given).run()


class Evaluation:
    """One run: it opens the files, builds the aggregator, counts, saves and reports."""

    def __init__(self, given: Namespace) -> None:
        self.given, request = given, Request(given)
        self.outputs = Outputs(given, sequential=bool(given.every))
        with library_refusals():
            self._period = float(length("--every", given.every or CHECKPOINT_SECONDS) / SECOND)
        paths, label_paths = input_files(given.operands), input_files([given.labels] if given.labels else [])
        self.outputs.check([*paths, *label_paths])
        self.saving = Saving(given, from_pipe=not all(map(os.path.isfile, paths)))
        self.label_files: Files | None = None
        roles = self._open(request, paths, label_paths)
        self.agg: Any = request.aggregator(roles, self.outputs.named)
        empty = self.outputs.results(self.agg)
        empty.check_names(self.outputs.named)
        if given.format == "prometheus":
            self.outputs.text(empty)  # refuses names that cannot be exported
        if "sample_weight" in roles and not request.typed["sample_weight"]:
            say(f"rows are weighted by the column {roles['sample_weight'][0]!r}")
        if earlier := self.saving.earlier:
            self._resume(earlier)
        self.feed = Feed(self.files, given.jobs, earlier.inputs if earlier else ())
        self._closed: dict[tuple[Any, ...], ag.Aggregator] = {}  # by group, for Prometheus: what closed last

    def _resume(self, earlier: states.State) -> None:
        columns, path = self.files.first, str(self.given.save)
        if columns.query_numbers:
            raise Problem("a run of ids cannot be continued, so --query-runs has no --resume")
        for role in "y_true", "y_pred":
            held = {name for each in earlier.inputs for name in each.keys.get(flag(role), ())}
            if held and held.isdisjoint(columns.spellings(role)):
                cause = f"was made from the column {min(held)!r}"
                raise Problem(f"{cause}; resume with the same {flag(role)}", file=path)
        weights = [each.weights for each in earlier.inputs if each.weights is not None]
        if weights and columns.spellings("sample_weight") not in weights:
            if not weights[0]:
                raise Problem("was made without weights; resume without a column of weights", file=path)
            cause = f"was weighted by the column {weights[0][0]!r}"
            raise Problem(f"{cause}; resume with the same --sample-weight", file=path)
        states.add(self.agg, earlier.agg, path)
        say(f"resuming from {counted(self.agg.rows, 'row')}")

    def _open(self, request: Request, paths: Sequence[str], label_paths: Sequence[str]) -> Roles:
        """Find the columns, and learn from their first rows what they hold."""
        typed = request.typed
        if label_paths:
            self.label_files = Files(
                label_paths, request, label_file.typed_for_labels(typed), label_file.EITHER_FILE
            )
            typed = label_file.typed_for_predictions(typed, self.label_files.first)
        self.files = Files(paths, request, typed)
        roles = self.files.first.roles
        if self.label_files:
            label_file.refuse_own_labels(self.label_files.first, self.files.first)
            roles = label_file.joined_roles(request.typed, self.label_files.first.roles, roles)
        if request.task not in WITH_CLASSES:
            return roles
        true = (self.label_files or self.files).first_values("y_true")
        predicted = self.files.first_values("y_pred") | self.files.first_values("compare")
        labels.learn(request, true, predicted, roles["y_pred"])
        is_binary = request.task in ("binary", "anomaly")
        if is_binary and request.reading.skip_bad_lines and "classes" not in request.options:
            labels.fix_binary_labels(request, true, is_resumed=self.saving.earlier is not None)
        return roles

    def run(self) -> int:
        agg, feed, saving = self.agg, self.feed, self.saving
        try:
            with self._between_batches() as tick:
                if self.label_files:
                    self._count_with_labels(self.label_files, tick)
                else:
                    feed.run(agg.update, tick)
        except BrokenPipeError:  # whoever read the updates has left, which stops the run as Ctrl-C does
            saving.cut_short(agg, feed.inputs, by_request=True)
            raise
        except LateWeights:
            if saving.is_live:
                saving.cut_short(agg, feed.inputs, by_request=False)
            raise
        except (Problem, OSError) as error:
            raise Problem(f"{error}{saving.cut_short(agg, feed.inputs, by_request=False)}") from None
        # Saving comes first, so that nothing below can cost the rows.
        if feed.stopped_by:
            where = saving.cut_short(agg, feed.inputs, by_request=True)
            say(f"stopped after {counted(agg.rows, 'row')}{where}")
            if not (saving.is_live or self.given.every):
                self.outputs.keep_existing_files()
        else:
            saving.finished(agg, feed.inputs)
        results = self.outputs.results(agg, feed.inputs, final=not self.given.every)
        text = self.outputs.text(results, self._latest_closed())
        passed = self.outputs.finish(results, text, title(self.given.operands))
        return 128 + feed.stopped_by if feed.stopped_by else int(not passed)

    def _count_with_labels(self, files: Files, tick: Tick) -> None:
        true, predicted = label_file.Rows(files.first), label_file.Rows(self.files.first)
        (of_labels := Feed(files, self.given.jobs)).run(true.add, tick)
        self.feed.stopped_by = of_labels.stopped_by
        self.feed.run(predicted.add, tick)
        try:
            if not self.feed.stopped_by:
                label_file.count_matched(true, predicted, self.agg.update)
        except Problem:
            self.agg.reset()  # its inputs say that it holds every row, so a part must not be saved
            raise

    def _between_batches(self) -> AbstractContextManager[Tick]:
        """What to do between batches: update at each period in which something came, or show progress."""
        if not (self.given.every or self.given.resume):
            if not sys.stderr.isatty():
                return nullcontext(lambda file, share: None)
            from aggregators.cli.output.terminal import progress_bar

            return progress_bar(self.agg)
        due, seen = time.monotonic() + self._period, 0

        def tick(file: str, share: float) -> None:
            nonlocal due, seen
            if time.monotonic() >= due and self.feed.pieces > seen:
                self._update()
                due, seen = time.monotonic() + self._period, self.feed.pieces

        return nullcontext(tick)

    def _update(self) -> None:
        """Show the values, with each window for the last time once it has closed. What is shown is saved."""
        inputs, text = self.feed.inputs, None
        if self.given.every:
            text = self.outputs.text(self.outputs.results(self.agg, inputs), self._latest_closed())
        if self.given.lateness:
            self._free_closed_windows()
        self.saving.checkpoint(self.agg, inputs)
        if text is not None:
            self.outputs.write(text)

    def _free_closed_windows(self) -> None:
        results = self.outputs.results(closed := self.agg.pop_closed())
        if len(results.lines):
            *groups, starts = results.lines.keys.values()
            with_rows = list(compress(starts, results.lines.rows))  # other lines only count late rows
            self.saving.closed(closed, with_rows or starts, self.feed.inputs)
            self.outputs.gates.test(results)
            if self.given.format == "prometheus":
                self._closed |= dict.fromkeys(zip(*groups, strict=True) if groups else [()], closed)

    def _latest_closed(self) -> list[ag.Aggregator]:
        return list({id(each): each for each in self._closed.values()}.values())
