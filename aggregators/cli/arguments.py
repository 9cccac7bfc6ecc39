"""Parsing the command line, and its help. Nothing here imports NumPy or Arrow, so that `--help` is quick."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NoReturn

import aggregators
from aggregators.cli.errors import Problem, choices, suggestion
from aggregators.cli.options import BY_COMMAND, TASKS, Option

COMMANDS = {
    "evaluate": "Report on the predictions in some files, or on a pipe",
    "merge": "Combine saved states, and report on all or part of them",
    "diff": "Test whether anything got worse between two saved states",
    "metrics": "List the metrics that --metrics takes",
}
OPERANDS = {
    "evaluate": "TASK FILE...",
    "merge": "STATE...",
    "diff": "BASELINE CURRENT",
    "metrics": "[TASK]",
}
EXPLANATIONS = {
    "evaluate": "A FILE is CSV, TSV, JSON, Parquet, a workbook, a folder of those, or - for a pipe.\n\n"
    "  aggregators evaluate binary predictions.csv --y-true label --y-pred score",
    "merge": "A STATE is a file written by --save or from Python, or a folder of those.\n\n"
    "  aggregators merge archive/ --where country=DE --start 2025-03-01 --window 1d",
    "diff": "Each is a state or a folder of states. The exit status is 1 if any line is worse.\n\n"
    "  aggregators diff last_week.state this_week.state --metrics auc",
}
HELP = {"-h", "--help"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Problem(message)


def parse(words: Sequence[str]) -> tuple[str, argparse.Namespace]:
    """The command's name, and its options. The other words are in `operands`, and a task's name in `task`."""
    command, *rest = words or [""]
    if command == "--version":
        _finish(f"aggregators {aggregators.__version__}\n")
    if command in HELP or not words:
        _finish(_overview(), status=0 if words else 2)
    if command not in COMMANDS:
        raise Problem(f"there is no command {command!r}; {choices(command, COMMANDS)}")
    options = {option.flag: option for group in BY_COMMAND[command].values() for option in group}
    typed, operands = _separated(rest, options)
    task = operands.pop(0) if operands and command in ("evaluate", "metrics") else None
    if task is not None and task not in TASKS:
        raise Problem(f"there is no task {task!r}; {choices(task, TASKS)}")
    if HELP & set(typed):
        _finish(_help(command, task))
    given, unknown = _parser(command, list(TASKS)).parse_known_args(typed)
    if unknown:
        flag = unknown[0].partition("=")[0]
        advice = suggestion(flag, options) or f"see aggregators {command} --help"
        raise Problem(f"there is no option {flag}; {advice}")
    for flag in (word.partition("=")[0].replace("--no-logits", "--logits") for word in typed):
        if task and task not in options[flag].tasks:
            raise Problem(f"{flag} is not an option of the {task} task")
    if not {"diff": len(operands) == 2, "metrics": not operands}.get(command, operands):
        raise Problem(f"{command} takes {OPERANDS[command]}; see aggregators {command} --help")
    given.task, given.operands = task, operands
    return command, given


def _separated(words: Sequence[str], options: dict[str, Option]) -> tuple[list[str], list[str]]:
    """The options, each as one word, and the other words. argparse alone refuses `--classes -1,0,1`."""
    typed: list[str] = []
    operands: list[str] = []
    rest: Iterator[str] = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word in options and options[word].takes_value and (value := next(rest, None)) is not None:
            typed.append(f"{word}={value}")
        else:
            (typed if word.startswith("-") and word != "-" else operands).append(word)
    return typed, operands


def _parser(command: str, tasks: Sequence[str], usage: str = "", description: str = "") -> _Parser:
    """A parser with the options that any of these tasks has."""
    layout = partial(argparse.RawDescriptionHelpFormatter, max_help_position=30)
    parser = _Parser(None, usage, description, formatter_class=layout, add_help=False, allow_abbrev=False)
    for title, options in BY_COMMAND[command].items():
        group = parser.add_argument_group(title)
        for option in options:
            if set(tasks) & set(option.tasks) or (not tasks and option.tasks is TASKS):
                group.add_argument(option.flag, **option.settings)
    return parser


def _help(command: str, task: str | None) -> str:
    usage = f"aggregators {command} {OPERANDS[command].replace('TASK', task or 'TASK')} [options]"
    parts = [f"{COMMANDS[command]}.", EXPLANATIONS.get(command)]
    if command == "evaluate" and not task:
        parts += [_listed("Tasks", TASKS), "For a task's own options, run: aggregators evaluate TASK --help"]
    return _parser(command, [task] if task else [], usage, "\n\n".join(filter(None, parts))).format_help()


def _overview() -> str:
    return (
        "usage: aggregators COMMAND [options]\n\nEvaluate a model from files or pipes of its predictions.\n\n"
        f"{_listed('Commands', COMMANDS)}\n\nEach command has its own --help. --version prints the version.\n"
    )


def _listed(title: str, texts: dict[str, str]) -> str:
    return "\n".join([f"{title}:", *(f"  {name:12}{text}" for name, text in texts.items())])


def _finish(text: str, status: int = 0) -> NoReturn:
    print(text, end="", flush=True)
    sys.exit(status)
