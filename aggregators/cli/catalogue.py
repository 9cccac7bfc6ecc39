"""The metrics that `--metrics` can name, besides a report's own."""

import inspect
import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import aggregators as ag
from aggregators._util.options import snake_case
from aggregators.cli import names
from aggregators.cli.errors import Problem, library_refusals, reworded, say
from aggregators.cli.options import TASKS
from aggregators.cli.output.results import innermost
from aggregators.reports.catalogue import metrics_for

NOT_LISTED = "threshold", "k", "p", "base", "eps"  # the command can set these, but for eps, which is a detail


def _wanted(typed: Sequence[str], held: Sequence[str]) -> list[str]:
    """The metrics in names such as `mcc_low` and `mcc.low`, unless they are already held."""
    plain = (re.sub(r"_low$|_high$", "", re.split(r"[.\[]", names.fold(name))[0]) for name in typed)
    return [name for name in dict.fromkeys(plain) if name not in map(names.fold, held)]


def extended(report: ag.Report, typed: Sequence[str]) -> ag.Report:
    """The report with the metrics among these names added. Other names, such as `rows`, are ignored."""
    known = metrics_for(report.task)
    wanted = _wanted(typed, list(report._plan.tree.members))
    for name in wanted:
        if name not in known and (tasks := [task for task in TASKS if name in metrics_for(task)]):
            raise Problem(f"{name} is not a metric of the {report.task} task, but of {' and '.join(tasks)}")
    if not (more := [name for name in wanted if name in known]):
        return report
    settings = dict(report.settings or {})
    return report._but(settings=settings | {"also": [*settings.get("also", ()), *more]})


def read_with(agg: ag.Aggregator, typed: Sequence[str]) -> ag.Aggregator:
    """A saved state under these metrics too, if it holds what they need."""
    held = innermost(agg._plan.tree)
    try:
        if isinstance(held, ag.Report):
            return agg if (report := extended(held, typed)) is held else agg.read_as(report)
        known = {name: metric for task in TASKS for name, metric in metrics_for(task).items()}
        members = dict(held.metrics) if isinstance(held, ag.Collection) else {}
        more = {
            name: held if type(held) is known[name] else known[name]()
            for name in _wanted(typed, list(members))
            if name in known
        }
        return agg.read_as(ag.Collection(members | more)) if more else agg
    except (TypeError, ValueError) as error:
        cause = reworded(str(error).rpartition("): ")[2])  # without the two aggregators' long descriptions
        if lacking := re.match(r"the state that (\w+)\(", cause):
            cause = f"what {snake_case(lacking[1])} needs was not kept"
        raise Problem(f"{cause}; give evaluate the same --metrics") from None


def on_same_metrics(one: ag.Aggregator, other: ag.Aggregator) -> tuple[ag.Aggregator, ag.Aggregator]:
    """Two saved reports without the metrics that were added to only one of them."""
    ours, theirs = innermost(one._plan.tree), innermost(other._plan.tree)
    if not (isinstance(ours, ag.Report) and isinstance(theirs, ag.Report)):
        return one, other
    added = [set((each.settings or {}).get("also", ())) for each in (ours, theirs)]
    if added[0] == added[1]:
        return one, other
    say(f"only some states have {', '.join(sorted(added[0] ^ added[1]))}, which the total leaves out")
    also = {"also": sorted(added[0] & added[1])}
    with library_refusals():
        one = one.read_as(ours._but(settings={**(ours.settings or {}), **also}))
        return one, other.read_as(theirs._but(settings={**(theirs.settings or {}), **also}))


def of_binary_labels(members: Sequence[str]) -> list[str]:
    """Those members of a binary report that predicted labels would give too."""
    usual = set(ag.report("binary").compute()) - set(ag.report("binary", predicted_labels=True).compute())
    return [name for name in members if name not in usual]


def list_metrics(given: Namespace) -> int:
    """`aggregators metrics`."""
    lines = []
    tasks: Any = [given.task] if given.task else TASKS
    for task in tasks:
        known = metrics_for(task)
        usual = ag.Report(task)._plan.tree.members
        width = max(map(len, known)) + 2
        shown = dict.fromkeys(re.sub(r"@\d+", "@k", name) for name in usual)
        lines += [task, f"  Shown by default: {', '.join(shown)}"]
        lines += [f"  {name:{width}}{_summary(metric)}" for name, metric in sorted(known.items())] + [""]
    print("\n".join(lines), end="", flush=True)
    return 0


def _summary(metric: type[ag.Aggregator]) -> str:
    """The docstring's first line, and the numeric options that the command leaves at their defaults."""
    own = {name: getattr(metric, name, None) for name in inspect.signature(metric).parameters}
    fixed = [f"{n}={v:g}" for n, v in own.items() if type(v) in (int, float) and n not in NOT_LISTED]
    text = (metric.__doc__ or "").strip().partition("\n")[0].replace("`", "")
    return f"{text} [{', '.join(fixed)}]" if fixed else text
