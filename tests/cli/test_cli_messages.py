"""The library's messages, as the command words them: each remedy names an option that the task has."""

import gzip
import re

import pytest
from cli_support import fault, run, values, write

from aggregators.cli import errors
from aggregators.cli.options import TASKS

ROWS = """\
y,three,two,p,q,big,gap,name,t
1,0,1,0.2,0.8,7,1,k=3,2024-01-01
1,1,2,0.7,0.3,7,,size=1,2024-01-01
1,2,2,0.5,0.5,7,1,raise max_groups,2024-01-01
"""
WINDOWS = "regression y p --time t --window"
# The task, --y-true, --y-pred and other options; then what the message says.
MESSAGES = {
    "binary y p --uncalibrated --logits": "so it needs --threshold, and not --logits",
    "binary y p --threshold 2": "a probability unless --uncalibrated, must be from 0 to 1, not 2.0",
    "binary y big": "pass --logits for log-odds, or --uncalibrated for other scores",
    "binary y p --convention mlnet --probability big": "is not a probability from 0 to 1; correct it",
    "binary y gap": "the value is missing; fill it in, or pass --nan-policy omit to skip such rows",
    "binary y p,q,big": "as in 'probability[1]' for a list column",
    "binary p y": "check that --y-true names the labels",
    "binary two p": "say which is positive with --pos-label",
    "binary two p --pos-label 5": "is --pos-label 5; pass one of them",
    "binary three p": "for more, use the multiclass task",
    "binary name p --pos-label k=3": "'raise max_groups', 'size=1']; for more, use the multiclass task",
    "binary name p --pos-label 'x k=1'": "is --pos-label 'x k=1'; pass one of them",
    "multiclass y p": "name several columns, or a list, with a score for each class",
    "multiclass y p,big": "pass --logits for log-odds, or --no-logits for other scores",
    "multiclass three p,q": "list them all, in order, with --classes",
    "multiclass y p,q --classes 1,1": "--classes must list two or more labels, each once, not [1, 1]",
    "multiclass y p,q --top-k 0": "--top-k must be at least 1, not 0",
    "multiclass y,y p,q": "for several labels a row use the multilabel task",
    "multilabel y,y p,q --logits --threshold 2": "a probability with --logits, must be from 0 to 1",
    "multilabel y,y p,q --convention mlnet": "for the multilabel task, must be one of 'default', not 'mlnet'",
    "multiclass y p --logits": "one column of fractions",
    "binary two y --pos-label 2 --metrics ks": "ks needs scores, but --y-pred holds labels",
    "multilabel y p": "name several columns, or a list column, with a column for each label",
    "cluster y p": "with a distance to each centroid",
    "cluster y p,q --normalization x": "--normalization of NMI must be one of",
    "ranking y p": "no column 'query' for --query",
    "ranking y p --query t --k 0": "--k must be at least 1, not 0",
    "ranking y p --query t --base 1": "--base must be above 1, not 1.0",
    "ranking y p --query t --gains 1,x": "each of --gains must be a number, not 'x'",
    "ranking big p --query t --gains 0,1": "or more --gains",
    "anomaly y p --p 2": "--p must be from 0 to 1, not 2.0",
    "regression y p --by two --max-groups 1": "or raise --max-groups",
    "regression y p --by t --by t": "--by names a column twice",
    f"{WINDOWS} 1d --tz Mars": "--tz must name a time zone",
    f"{WINDOWS} soon": "--window must be a duration",
    f"{WINDOWS} 1h --step 2h": "--step '2h' is longer than --window '1h', and would skip rows",
    f"{WINDOWS} 1000d --step 1s": "--window can be at most 100,000 times --step; choose a longer one",
}


def message_of(folder, case):
    task, y_true, y_pred, *options = case.split(maxsplit=3)
    return fault("evaluate", task, write(folder, ROWS), "--y-true", y_true, "--y-pred", y_pred, *options)


def clash(folder):
    return fault("evaluate regression", write(folder, "y_true,y_pred,mae\n1,1,1\n"), "--by mae")


@pytest.mark.parametrize("case", MESSAGES)
def test_remedies_are_options(tmp_path, case):
    message = message_of(tmp_path, case)
    assert MESSAGES[case] in message
    assert "=" not in re.sub(errors.QUOTED, "", message.replace(str(tmp_path), ""))


def test_an_unknown_option_gets_the_nearest_or_the_help():
    assert fault("merge a --wher b").endswith("did you mean '--where'?")
    assert fault("merge a --zzz").endswith("; see aggregators merge --help")


def test_a_key_named_like_a_metric(tmp_path):
    assert "rename the column given to --by" in clash(tmp_path)


def test_the_library_still_says_every_phrase(tmp_path, monkeypatch):
    for module in "request", "errors":
        monkeypatch.setattr(f"aggregators.cli.{module}.reworded", lambda message, particular=None: message)
    said = "\n".join([*(message_of(tmp_path, case) for case in MESSAGES)])
    assert [phrase for phrase in errors.PHRASES if phrase not in said] == []


def test_every_keyword_has_an_option():
    options = "".join(run("evaluate", task, "--help").stdout for task in TASKS).replace(",", " ").split()
    keywords = [*errors.KEYWORDS.split("|"), *errors.FLAGS]
    assert [keyword for keyword in keywords if errors.flag(keyword) not in options] == []


@pytest.mark.parametrize(
    ("content", "task", "advice"),
    [
        ("y_true,y_pred\nNo,Yes\nYes,Yes\n", "binary", "pass --pos-label to say which"),
        ("y_true,y_pred\n0,LABEL_0\n1,LABEL_1\n", "binary", "'LABEL_0'; spell them alike"),
        ("y_true,y_pred\n0,tensor(.1)\n1,tensor(.8)\n1,tensor(.9)\n", "binary", "not numbers"),
        ('y_true,y_pred\n0,"[2, -1]"\n', "binary", "--uncalibrated and a --threshold"),
        ("y_true,y_pred\n$900,1000\n$80,70\n", "regression", "remove the currency signs"),
        (
            "id,y_true,y_pred\na,1,2\nb,2,4\nc,6,6\n,9,12\n",
            "regression",
            "line 5: this looks like a row of totals",
        ),
        ('{\n "rows": [\n  {"y_true": 1, "y_pred": 2}\n ]\n}\n', "regression", "spans several lines"),
        ("y_true,pred_label,pred_score\n0,0,0.9\n", "binary --y-pred pred_* --logits", "and one score"),
        ('{"model": "a", "y_true": [1, 2], "y_pred": [2, 4]}', "regression", "seems to hold columns"),
        (gzip.compress(b'{"y_true": [1, 2], "y_pred": [2, 4]}\n', mtime=0), "regression", "to hold columns"),
        (b"\x80\x05\x95\x10\x00", "regression", "a pickle"),
        (b"a.csv".ljust(257, b"\0") + b"ustar\0y_true,y_pred\n", "regression", "a tar archive"),
        (
            "y_true,y_pred\n1,2\n",
            "regression --time t --window 1h --every 1 --lateness 1 --archive a",
            "--save",
        ),
    ],
)
def test_advice_fits_what_the_file_holds(tmp_path, content, task, advice):
    assert advice in fault("evaluate", task, write(tmp_path, content))


def test_a_submission_is_not_its_own_solution(tmp_path):
    data = write(tmp_path, "id,price\n1,2\n")
    columns = "--on id --y-true price --y-pred price"
    assert "with themselves" in fault("evaluate regression", data, "--labels", data, columns)


@pytest.mark.parametrize(("lowest", "is_remarked"), [(0.5, True), (0.4, False)])
def test_scores_that_may_be_the_confidence_in_a_label(tmp_path, lowest, is_remarked):
    data = write(tmp_path, "y_true,y_pred\n" + "".join(f"{n % 2},{lowest + n / 100}\n" for n in range(40)))
    assert ("confidence" in run("evaluate binary", data).stderr) == is_remarked


def test_booleans_match_predicted_text(tmp_path):
    rows = '{"y_true": true, "y_pred": "True"}\n{"y_true": false, "y_pred": "maybe"}\n'
    assert values("evaluate multiclass", write(tmp_path, rows))["accuracy"] == 0.5


def test_the_list_of_metrics_has_the_options_that_cannot_be_set():
    assert "as much as precision. [beta=1]" in run("metrics binary").stdout
