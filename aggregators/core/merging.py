"""What the batches on both sides of a merge must agree on, beyond the aggregators' options."""

from __future__ import annotations

from aggregators.core.plan import Plan
from aggregators.inputs.column_types import Seen
from aggregators.inputs.reader import shape_name

OTHER_COLUMNS = "cannot merge: members that read the same column on one side read different ones on the other"


def require_same_form(ours: Plan, theirs: Plan) -> None:
    for number, (source, width) in enumerate(zip(ours.sources, theirs.widths, strict=True)):
        if not ours.reader.fits(number, width):
            shapes = f"{shape_name(ours.widths[number])} on one side and {shape_name(width)} on the other"
            raise ValueError(f"cannot merge: {source.role} has {shapes}")
    if ours.categories != theirs.categories:
        raise ValueError(
            "cannot merge: the labels are ordered categories on one side, and in another order or none on "
            "the other; pass classes="
        )
    if not ours.tree.same_positions(theirs.tree) or len(ours.reader.memories) != len(theirs.reader.memories):
        raise ValueError(OTHER_COLUMNS)


def seen_together(plan: Plan, ours: list[Seen], theirs: list[Seen]) -> list[Seen]:
    seen = [mine | other for mine, other in zip(ours, theirs, strict=True)]
    for kind, labels in zip(plan.reader.memories, seen, strict=True):
        if problem := kind.conflict(labels):
            raise ValueError(f"cannot merge: {problem}")
    return seen
