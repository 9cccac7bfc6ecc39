"""The commands by name, and the two that work on saved states. Each returns the exit status."""

import warnings
from argparse import Namespace
from collections.abc import Callable

import aggregators as ag
from aggregators.cli import catalogue, names
from aggregators.cli.errors import Problem, counted, library_refusals, say
from aggregators.cli.evaluate import evaluate
from aggregators.cli.output import formats
from aggregators.cli.output.outputs import Destinations, Outputs
from aggregators.cli.output.results import Lines, Value, innermost, key_text, left_out
from aggregators.cli.paths import title
from aggregators.cli.rows.values import key_spellings
from aggregators.cli.saved import states
from aggregators.cli.saved.provenance import Holdings
from aggregators.cli.saved.selection import same_groups, selected, takes_part


def merge(given: Namespace) -> int:
    outputs = Outputs(given)
    paths = states.state_files(given.operands)
    outputs.check(paths, may_replace_input=not takes_part(given))
    total = selected(states.merged(paths, given.allow_overlap, for_saving=bool(given.save)), given)
    # Every check comes before saving: if the total replaced a part, the command could not be tried again.
    results = outputs.results(catalogue.read_with(total.agg, outputs.named), total.inputs, final=True)
    for gate in outputs.gates.conditions:
        gate.check(results)
    if len(paths) > 1:
        _refuse_two_spellings(results.lines)
    text = outputs.text(results)
    if given.save:
        total.save(given.save)
    return int(not outputs.finish(results, text, title(given.operands)))


def _refuse_two_spellings(lines: Lines) -> None:
    """A state from Python may have the key "7.0" where one from a file has "7"."""
    for column, keys in lines.keys.items():
        texts, held = [key for key in dict.fromkeys(keys) if isinstance(key, str)], set(map(key_text, keys))
        for text, usual in zip(texts, key_spellings(texts), strict=True):
            if usual and usual != text and usual in held:
                raise Problem(
                    f"{column!r} has both {text!r} and {usual!r}; make the states with one spelling"
                )


def diff(given: Namespace) -> int:
    outputs = Destinations(given)
    if not 0.5 <= given.level < 1:
        raise Problem(f"--level is a confidence from 0.5 to below 1, such as 0.95, not {given.level:g}")
    sides = [states.state_files([name]) for name in given.operands]
    outputs.check([*sides[0], *sides[1]])
    before, after = (states.merged(paths, given.allow_overlap) for paths in sides)
    before, after = same_groups(before, given), selected(after, given)
    if Holdings(before.inputs).overlap(after.inputs):
        say("both sides hold some of the same rows, which makes a real change harder to find")
    baseline, current = (catalogue.read_with(each.agg, outputs.metrics) for each in (before, after))
    members = list(innermost(current._plan.tree)._plan.tree.members)
    metrics = [names.find(name, members) or name for name in outputs.metrics]
    with library_refusals(), warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        table = ag.diff(baseline, current, metrics or None, given.level, min_rows=given.min_rows)
    if not table["rows"]:
        lacks = "no line as large as --min-rows" if given.min_rows else "no rows"
        raise Problem(f"nothing can be tested: CURRENT has {lacks}")
    columns = list(table.items())
    at = list(table).index("rows")
    lines = Lines(
        dict(columns[:at]), table["rows"], [Value((name,), cells) for name, cells in columns[at + 1 :]]
    )
    worse = sum(table["worse"])
    summary = f"{worse:,} of {counted(len(lines), 'line')} worse, at {given.level * 100:g}% over all of them"
    if outputs.html:
        from aggregators.display.html import page

        heading = f"{title(given.operands[1:])} against {title(given.operands[:1])}"
        outputs.write_page(page(current, title=heading, diff=table))
    counts = left_out(current)
    if given.format == "table":
        from aggregators.cli.output.terminal import as_ranked_table

        footer = ", ".join([summary, *(f"{count:,} {reason}" for reason, count in counts.items())])
        outputs.write(as_ranked_table(lines, footer, for_file=bool(given.output)))
    else:
        outputs.write((formats.as_json if given.format == "json" else formats.as_csv)(lines, counts))
    for note in notes:
        say(str(note.message))
    if worse and (given.output or given.format != "table"):
        say(summary)
    return int(worse > 0)


BY_NAME: dict[str, Callable[[Namespace], int]] = {
    "evaluate": evaluate,
    "merge": merge,
    "diff": diff,
    "metrics": catalogue.list_metrics,
}
