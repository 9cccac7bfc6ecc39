"""Where `evaluate` saves its rows, so that none is lost and a partial state never replaces a whole one."""

import os
import re
import uuid
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import aggregators as ag
from aggregators.cli.errors import Problem, counted
from aggregators.cli.output.results import key_text
from aggregators.cli.saved import states
from aggregators.cli.saved.provenance import Holdings, Input
from aggregators.cli.saved.states import PARTIAL, State
from aggregators.compose.history.latest import seconds


class Saving:
    """A live run, one on a pipe with --every or --resume, saves to STATE as it goes.

    Any other run writes STATE only once it has counted everything, and before that STATE.partial.
    """

    def __init__(self, given: Namespace, from_pipe: bool) -> None:
        self.path: Path | None = given.save
        self.archive: Path | None = given.archive
        self.partial = Path(f"{self.path}{PARTIAL}")
        self.is_live = from_pipe and bool(given.every or given.resume)
        self._from_pipe = from_pipe
        self.earlier = self._resumed() if given.resume else None
        if self.path and self.is_live and self.path.is_file() and not given.resume:
            remedy = "pass --resume to go on from it, or delete it"
            raise Problem(f"--save {self.path} exists, and a live run would replace it; {remedy}")
        if self.archive:
            self.archive.mkdir(parents=True, exist_ok=True)
        held = self.earlier.inputs if self.earlier else []
        # Windows that start before this time are in the archive, and no longer in the state.
        self._closed_until = max((each.span[0] for each in held), default=Input("").span[0])

    def _resumed(self) -> State | None:
        """The state to go on from: the partial one, if it continues the whole one."""
        whole, partial = (
            states.load(str(p)) if p and p.is_file() else None for p in (self.path, self.partial)
        )
        if not (whole and partial):
            return whole or partial
        lengths = {each.run: each.length for each in partial.inputs}
        if all(lengths.get(each.run, -1) >= each.length for each in whole.inputs):
            return partial
        holdings = Holdings(whole.inputs)
        if not all(holdings.overlap([each]) for each in partial.inputs):
            cause = f"{self.path} and {self.partial} hold different rows"
            raise Problem(f"{cause}; delete or rename the one that --resume should not go on from")
        return whole

    def _save(self, agg: ag.Aggregator, inputs: Sequence[Input], path: Path) -> None:
        held = [replace(each, span=[self._closed_until, each.span[1]]) for each in inputs]
        State(agg, held, self.earlier.metadata if self.earlier else None).save(path)

    def checkpoint(self, agg: ag.Aggregator, inputs: Sequence[Input]) -> None:
        if self.path and (self.path.is_file() or not self.path.exists()):  # a named pipe takes one state only
            self._save(agg, inputs, self.path if self.is_live else self.partial)

    def finished(self, agg: ag.Aggregator, inputs: Sequence[Input]) -> None:
        if not self.path:
            return
        self._save(agg, inputs, self.path)
        with suppress(Problem, FileNotFoundError):
            holdings = Holdings(inputs)
            files = {each.name for each in inputs if os.path.isabs(each.name)}
            # Keep the partial state of another input: a pipe's rows may exist nowhere else.
            leftovers = states.load(str(self.partial)).inputs
            if all(each.name in files or holdings.overlap([each]) for each in leftovers):
                self.partial.unlink()

    def cut_short(self, agg: ag.Aggregator, inputs: Sequence[Input], by_request: bool) -> str:
        """Save a run that failed or was stopped. Returns words that say where, unless that is STATE."""
        if not self.path or not (agg.rows or (self.is_live and inputs)):
            return ""
        if self.earlier and inputs == self.earlier.inputs and not self.is_live:  # nothing was added
            return ""
        # A signal is the usual end of a pipe, so its rows are saved as STATE, unless that exists.
        if self.is_live or (by_request and self._from_pipe and not self.path.is_file()):
            self._save(agg, inputs, self.path)
            return "" if by_request else f" ({counted(agg.rows, 'earlier row')} saved in {self.path})"
        self._save(agg, inputs, self.partial)
        return f" ({counted(agg.rows, 'earlier row')} saved in {self.partial})"

    def closed(self, windows: ag.Aggregator, starts: Sequence[Any], inputs: Sequence[Input]) -> None:
        """Put closed windows in the archive. A run resumed after a crash writes the same file again."""
        if not self.archive:
            return
        first, last = min(starts, key=seconds), max(starts, key=seconds)
        # A window that was opened again must not replace its earlier rows.
        if seconds(first) < self._closed_until:
            inputs = [Input(str(self.archive), digest=uuid.uuid4().hex)]
        span = [seconds(first), seconds(last) + 1e-3]
        name = f"{re.sub('[:+]', '', key_text(first))}-{inputs[0].run[:8]}.state"
        State(windows, [replace(each, span=span, bad_lines=0) for each in inputs]).save(self.archive / name)
        self._closed_until = max(self._closed_until, span[1])
