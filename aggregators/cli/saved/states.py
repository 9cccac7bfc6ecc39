"""Saved states, with the inputs that they hold: reading them, merging them, and writing them."""

import hashlib
import io
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import aggregators as ag
from aggregators import storage
from aggregators.cli import catalogue
from aggregators.cli.errors import Problem, reworded, say
from aggregators.cli.paths import input_files
from aggregators.cli.saved.provenance import Holdings, Input, inputs_from
from aggregators.compose.history import NO_LATENESS
from aggregators.compose.history.selection import Selection, selected

PARTIAL = ".partial"  # ends the name under which a run that did not finish saves its rows


class State(NamedTuple):
    agg: ag.Aggregator
    inputs: list[Input]
    metadata: Any = None

    def save(self, path: str | Path) -> None:
        storage.save(self.agg, path, self.metadata, list(map(asdict, self.inputs)))


def load(path: str) -> State:
    content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    try:
        agg, metadata, sources = storage.read(io.BytesIO(content))
    except (TypeError, ValueError) as error:
        raise Problem(str(error), file=path) from None
    if sources is None:
        # Two workers' states may well be equal, so one from Python is known by its name and content together.
        digest = hashlib.sha256(os.fsencode(os.path.basename(path)) + content).hexdigest()
        return State(agg, [Input(path, run=digest, digest=digest)] if agg.rows else [], metadata)
    try:
        return State(agg, inputs_from(sources), metadata)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise Problem("its list of inputs is damaged", file=path) from None


def state_files(names: Sequence[str]) -> list[str]:
    """The states that these names stand for. A folder's unfinished runs count only if they are named."""
    paths = []
    for path in input_files(names):
        if path.endswith(PARTIAL) and path not in names:
            say(f"left out {path}, from a run that did not finish; name it to count it")
        else:
            paths.append(path)
    if not paths:
        raise Problem("this folder has no states of finished runs", file=names[0])
    return paths


def merged(paths: Sequence[str], allow_overlap: bool, for_saving: bool = False) -> State:
    """One state with the rows of all, unless two hold the same rows."""
    total, holdings = None, Holdings()
    metadata: dict[str, Any] = {}
    for path in paths:
        part = load(path)
        if not allow_overlap and (overlap := holdings.overlap(part.inputs)):
            cause = f"{overlap[0]} and {path} hold the same rows, from {os.path.basename(overlap[1].name)}"
            raise Problem(f"{cause}; leave one out, or pass --allow-overlap if the rows only look alike")
        holdings.add(path, part.inputs)
        # A live run's state may stand beside its archive, whose windows no longer close.
        if total is not None and re.search("lateness|max_jump", total._plan.conflict(part.agg._plan) or ""):
            total, part = _without_lateness(total), part._replace(agg=_without_lateness(part.agg))
        if total is not None and total._plan.conflict(part.agg._plan):
            total, alike = catalogue.on_same_metrics(total, part.agg)
            part = part._replace(agg=alike)
        total = part.agg if total is None else add(total, part.agg, path)
        if part.metadata is not None:
            metadata[path] = part.metadata
        if path.endswith(PARTIAL):
            say(f"{path} is from a run that did not finish")
    assert total is not None
    different = len(set(map(repr, metadata.values()))) > 1
    if different and for_saving:
        say(f"the metadata of {', '.join(metadata)} differs, and is not saved with the total")
    return State(total, holdings.inputs, None if different else next(iter(metadata.values()), None))


def _without_lateness(agg: ag.Aggregator) -> ag.Aggregator:
    return selected(agg, Selection(window_options=NO_LATENESS))


def add(total: ag.Aggregator, part: ag.Aggregator, path: str) -> ag.Aggregator:
    try:
        return total.merge(part)
    except (TypeError, ValueError) as error:
        same = "--fixed-memory setting" if "Sketch(" in str(error) else "task, options and --metrics"
        raise Problem(f"{reworded(str(error))}; make all states with the same {same}", file=path) from None
