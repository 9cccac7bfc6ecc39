"""The command's arguments. The work is imported only once they are parsed, so that `--help` is quick."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument

from aggregators.cli.errors import Problem, say

if TYPE_CHECKING:
    from aggregators.cli.outputs import Outputs

app = typer.Typer(
    help="Evaluate a model from files or pipes of its predictions.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich's help takes longer to import than all the rest
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def option(metavar: str, text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, **settings)


def switch(flag: str, text: str) -> Any:
    return typer.Option(flag, help=text)


def choice(text: str) -> Any:
    return typer.Option(help=text)


Task = Literal["binary", "multiclass", "multilabel", "regression", "cluster", "ranking", "anomaly"]
Text = str | None
Names = list[str] | None
Format = Annotated[Literal["table", "json", "csv", "prometheus"], choice("How to print the result.")]
Metrics = Annotated[Names, option("NAMES", "Print only these, as in auc,f1.")]
Interval = Annotated[float | None, option("LEVEL", "Add confidence intervals, as in 0.95.")]
Require = Annotated[Names, option("CONDITION", 'Exit with 1 unless it holds, as in "auc>=0.8". Repeatable.')]
Save = Annotated[Path | None, option("STATE", "Save the state, for merge or for Python.")]
Html = Annotated[Path | None, option("FILE", "Write a self-contained page with plots.")]


@app.command()
def evaluate(
    task: Annotated[Task, Argument(help="What the model does.")],
    files: Annotated[list[str], Argument(help="CSV, TSV, JSON Lines, Parquet, folders, or - for a pipe.")],
    y_true: Annotated[Names, option("COLUMN", "The labels or targets.")] = None,
    y_pred: Annotated[Names, option("COLUMN", "The predictions; a matrix is a,b,c, 'p_*' or a list.")] = None,
    sample_weight: Annotated[Text, option("COLUMN", "The rows' weights.")] = None,
    query: Annotated[Text, option("COLUMN", "Ranking: the query that each row belongs to.")] = None,
    by: Annotated[Names, option("COLUMN", "Report each value of this column apart. Repeatable.")] = None,
    time: Annotated[Text, option("COLUMN", "The rows' times, for --window.")] = None,
    window: Annotated[Text, option("DURATION", "Report each window of this length apart, as in 1h.")] = None,
    step: Annotated[Text, option("DURATION", "Start a window this often, so that they overlap.")] = None,
    compare: Annotated[Names, option("COLUMN", "Test --y-pred against another model's predictions.")] = None,
    interval: Interval = None,
    metrics: Metrics = None,
    format: Format = "table",
    require: Require = None,
    html: Html = None,
    save: Save = None,
    every: Annotated[Text, option("DURATION", "Print updated values this often, as in 5s.")] = None,
    fixed_memory: Annotated[bool, switch("--fixed-memory", "Sketch the scores; AUC is approximate.")] = False,
    jobs: Annotated[
        int | None, option("N", "Threads that parse; by default the cores, up to 4.", min=1, max=256)
    ] = None,
    max_groups: Annotated[int, option("N", "Refuse more groups than this.", min=1)] = 1_000_000,
    nan_policy: Annotated[
        Literal["raise", "omit"] | None, choice("Stop at a missing value, or skip its row.")
    ] = None,
    convention: Annotated[
        Literal["default", "mlnet"], choice("Whose names and definitions to use.")
    ] = "default",
    threshold: Annotated[float | None, option("X", "Binary, multilabel: positive above this.")] = None,
    pos_label: Annotated[Text, option("LABEL", "Binary, anomaly: the positive label.")] = None,
    logits: Annotated[bool, switch("--logits", "The scores are log-odds.")] = False,
    uncalibrated: Annotated[bool, switch("--uncalibrated", "Binary: any scores; needs --threshold.")] = False,
    classes: Annotated[Text, option("A,B,C", "Multiclass: the class of each score, in order.")] = None,
    top_k: Annotated[int | None, option("K", "Multiclass: add top-k accuracy.")] = None,
    loss: Annotated[Literal["squared", "absolute"] | None, choice("Regression: the loss to average.")] = None,
    normalization: Annotated[
        Text, option("NAME", "Cluster: arithmetic, geometric, min, max or labels.")
    ] = None,
    k: Annotated[int | None, option("K", "Ranking: depth. Anomaly: false alarms allowed.", "--k")] = None,
    p: Annotated[float | None, option("RATE", "Anomaly: the false-alarm rate allowed.", "--p")] = None,
    gains: Annotated[Text, option("NAME", "Ranking: linear, exponential, or one per label: 0,1,3.")] = None,
    base: Annotated[float | None, option("X", "Ranking: the base of the discount's logarithm.")] = None,
    ties: Annotated[Literal["average", "worst"] | None, choice("Ranking: how tied scores count.")] = None,
    empty: Annotated[
        Literal["zero", "skip"] | None, choice("Ranking: queries with nothing relevant.")
    ] = None,
    query_runs: Annotated[bool, switch("--query-runs", "Ranking: a run of equal ids is a query.")] = False,
    probability: Annotated[Text, option("COLUMN", "ML.NET binary: the calibrated scores.")] = None,
    threshold_probability: Annotated[
        bool, switch("--threshold-probability", "ML.NET binary: apply --threshold to the probability.")
    ] = False,
    encoding: Annotated[str, option("NAME", "The text's encoding.")] = "utf-8",
    decimal: Annotated[Literal[".", ","] | None, choice("The decimal mark, where it is in doubt.")] = None,
    time_format: Annotated[Text, option("FORM", "dmy, mdy, s, ms, us, ns, excel, or as in %Y%m%d.")] = None,
) -> None:
    """Report on the predictions in some files, or on a pipe.

    \b
    aggregators evaluate binary predictions.csv --y-true label --y-pred score
    """
    from aggregators.cli import commands
    from aggregators.cli.request import Request

    several = {"y_true": y_true, "y_pred": y_pred, "compare": compare, "by": by}
    single = {"sample_weight": sample_weight, "query": query, "time": time, "probability": probability}
    typed = {role: names or [] for role, names in several.items()}
    typed |= {role: [name] if name else [] for role, name in single.items()}
    options = {
        "threshold": threshold,
        "pos_label": pos_label,
        "logits": logits or None,
        "calibrated": False if uncalibrated else None,
        "use_raw_score": False if threshold_probability else None,
        "classes": classes,
        "top_k": top_k,
        "loss": loss,
        "normalization": normalization,
        "k": k,
        "p": p,
        "gains": gains,
        "base": base,
        "ties": ties,
        "empty": empty,
    }
    with _one_line_errors():
        request = Request(
            task=task,
            convention=convention,
            typed=typed,
            options=options,
            nan_policy=nan_policy,
            fixed_memory=fixed_memory,
            query_runs=query_runs,
            window=window,
            step=step,
            max_groups=max_groups,
            encoding=encoding,
            decimal=decimal,
            time_format=time_format,
        )
        outputs = _outputs(format, metrics, interval, require, save, html)
        raise typer.Exit(commands.evaluate(request, files, outputs, jobs, every))


@app.command()
def merge(
    states: Annotated[list[str], Argument(help="Files written by --save, or from Python.")],
    interval: Interval = None,
    metrics: Metrics = None,
    format: Format = "table",
    require: Require = None,
    html: Html = None,
    save: Save = None,
) -> None:
    """Combine saved states and report on them, or show a single one."""
    from aggregators.cli import commands

    with _one_line_errors():
        raise typer.Exit(commands.merge(states, _outputs(format, metrics, interval, require, save, html)))


def _outputs(
    format: str, metrics: Names, level: float | None, require: Names, save: Path | None, html: Path | None
) -> "Outputs":
    from aggregators.cli.gates import Gate
    from aggregators.cli.outputs import Outputs

    wanted = [name.strip() for names in metrics or () for name in names.split(",") if name.strip()]
    return Outputs(format, wanted, level, [Gate.parse(text) for text in require or ()], save, html)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # as under `| head`; Python would try the write again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except (Problem, OSError) as error:
        say(str(error))
        raise typer.Exit(2) from None
    except MemoryError:
        say("out of memory; pass --fixed-memory, or use fewer groups or windows")
        raise typer.Exit(2) from None
