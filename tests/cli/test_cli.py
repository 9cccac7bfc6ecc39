"""The command's tasks, outputs, gates and saved states."""

import csv
import io
import json
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_support import COLUMNS, EXAMPLE, fault, run, values, write
from sklearn import metrics

import aggregators as ag

BINARY = "evaluate binary", EXAMPLE, COLUMNS
SPAM = "--pos-label spam"
DATA = np.genfromtxt(EXAMPLE, delimiter=",", names=True, dtype=None, encoding="utf-8")
MLNET = Path(__file__).parents[3] / "shared" / "cases" / "mlnet"


def auc(rows, column="score"):
    return pytest.approx(metrics.roc_auc_score(rows["label"], rows[column]))


def test_json_of_a_plain_report_is_one_object_keyed_by_metric():
    found = values(*BINARY, "--threshold 0.4")
    assert list(found) == list(ag.report("binary").compute())
    assert found["auc"] == auc(DATA)
    assert found["confusion_matrix"] == metrics.confusion_matrix(DATA["label"], DATA["score"] > 0.4).tolist()


def test_groups_and_fixed_memory():
    groups = values(*BINARY, "--by segment --fixed-memory")
    assert {group["segment"]: group["auc"] for group in groups} == {
        segment: auc(DATA[DATA["segment"] == segment]) for segment in set(DATA["segment"])
    }


def test_a_column_may_be_both_label_and_key():
    assert [(g["label"], g["rows"], g["auc"]) for g in values(*BINARY, "--by label")] == [
        (0, 221, None),
        (1, 221, None),
    ]


def test_interval_and_compare():
    report = ag.report("binary")
    report.update(DATA["label"], DATA["score"])
    found = values(*BINARY, "--interval 0.9 --require auc_low>0.7")
    assert (found["auc_low"], found["auc_high"]) == pytest.approx(report.interval(0.9)["auc"])
    duel = values(*BINARY, "--compare baseline --metrics auc --require auc.low>0 --require f1>0.75")
    assert (list(duel), duel["auc"]["a"], duel["auc"]["b"]) == (["auc"], auc(DATA), auc(DATA, "baseline"))
    assert 0 < duel["auc"]["low"] < duel["auc"]["difference"] < duel["auc"]["high"]


def test_named_binary_labels(tmp_path):
    path = write(tmp_path, "label,score\nspam,0.9\nnone,0.6\nspam,0.3\nnone,0.1\n")
    assert values("evaluate binary", path, COLUMNS, SPAM)["auc"] == 0.75
    assert "pass --pos-label" in fault("evaluate binary", path, COLUMNS)


@pytest.mark.parametrize(
    ("content", "y_pred"),
    [
        ("label,p_dog,p_cat\ncat,0.2,0.8\ndog,0.4,0.6\n", "p_*"),
        ("label,x,y\ncat,0.8,0.2\ndog,0.6,0.4\n", "x,y"),
        ("label,x,y\ncat,0.8,0.2\ndog,0.6,0.4\n", "x --y-pred y"),
        ('label,p\ncat,"[0.8, 0.2]"\ndog,[0.6 0.4]\n', "p"),
        ('{"label": "cat", "p": [0.8, 0.2]}\n{"label": "dog", "p": [0.6, 0.4]}\n', "p"),
    ],
)
def test_ways_to_give_a_matrix(tmp_path, content, y_pred):
    path = write(tmp_path, content)
    found = values("evaluate multiclass", path, "--y-true label --classes cat,dog --y-pred", y_pred)
    assert found["class_accuracy"] == {"cat": 1, "dog": 0}
    assert found["log_loss"] == pytest.approx(-np.log([0.8, 0.4]).mean())


@pytest.mark.parametrize(
    ("task", "content", "columns"),
    [
        ("multiclass", "y,p_1,p_0\n1,0.9,0.1\n", "--y-true y --y-pred p_1,p_0"),
        ("multilabel", "is_cow,is_cat,p_cat,p_cow\n1,0,0.1,0.9\n", "--y-true is_* --y-pred p_*"),
        ("multilabel", "cow,cat,p_cat,p_cow\n1,0,0.1,0.9\n", "--y-true cow,cat --y-pred p_*"),
    ],
)
def test_columns_are_matched_to_their_classes_by_name(tmp_path, task, content, columns):
    assert values("evaluate", task, write(tmp_path, content), columns)["accuracy"] == 1


def test_a_label_in_another_case_is_the_same_label(tmp_path):
    path = write(tmp_path, "label,score\nYes,0.9\nyes,0.8\nYES ,0.7\n")
    assert values("evaluate binary", path, COLUMNS, "--pos-label yes")["accuracy"] == 1


@pytest.mark.parametrize("gap", ["NA", "N/A", "#N/A", "nan", "NULL", "\\N"])
def test_a_missing_label_is_not_the_negative_class(tmp_path, gap):
    path = write(tmp_path, f"label,score\nspam,0.9\n{gap},0.8\n")
    assert "line 3, column 'label': the value is missing" in fault("evaluate binary", path, COLUMNS, SPAM)
    assert values("evaluate binary", path, COLUMNS, f"--pos-label '{gap}'")["recall"] == 1


def test_a_clusters_label_is_the_same_with_a_decimal_point(tmp_path):
    path = write(tmp_path, "label,a,b\n1,0,1\n1.0,0,1\n2,1,0\n2.0,1,0\n")
    assert values("evaluate cluster", path, "--y-true label --y-pred a,b")["nmi"] == pytest.approx(1)


def test_a_gate_may_name_a_class_with_a_comparison_in_it(tmp_path):
    path = write(tmp_path, "y_true,y_pred\n>50K,[0.1 0.9]\n")
    gate = "--require class_accuracy[>50K]>=1"
    assert values("evaluate multiclass", path, "--classes <=50K,>50K", gate)["accuracy"] == 1


def test_rows_can_be_asked_for_in_json():
    assert values(*BINARY, "--metrics rows,auc") == {"rows": 442, "auc": auc(DATA)}


def test_the_other_tasks(tmp_path):
    path = write(tmp_path, "q,a,b,x,y\n07,1,0,0.9,0.2\n07,0,1,0.95,0.7\n7,1,1,0.8,0.6\n7,0,0,0.1,0.3\n")
    assert values("evaluate multilabel", path, "--y-true a,b --y-pred x,y")["accuracy"] == 0.75
    assert values(
        "evaluate ranking", path, "--y-true a --y-pred x --query q --k 1 --gains 0,3 --metrics ndcg@1,dcg@1"
    ) == {
        "ndcg@1": 0.5,
        "dcg@1": pytest.approx(1.5),
    }
    assert values("evaluate anomaly", path, "--y-true a --y-pred x --k 2")["dr_at_k"] == 1
    assert values("evaluate cluster", path, "--y-pred x,y")["avg_min_score"] == pytest.approx(0.4)


def test_mlnet_ranked_scores_and_runs(tmp_path):
    ranked = write(
        tmp_path, "Label\t#1 Score\t#2 Score\t#1 Class\t#2 Class\n0\t0.75\t0.25\t1\t0\n1\t?\t?\t0\t1\n"
    )
    assert values("evaluate multiclass", ranked, "--convention mlnet")["Log-loss"] == pytest.approx(np.log(4))
    runs = write(tmp_path, "GroupId\tLabel\tScore\n1\t1\t1\n2\t0\t1\n1\t1\t1\n")
    command = "evaluate ranking", runs, "--convention mlnet --k 1"
    assert values(*command)["NDCG@1"] == 1 / 2
    assert values(*command, "--query-runs")["NDCG@1"] == pytest.approx(2 / 3)


@pytest.mark.skipif(not MLNET.is_dir(), reason="ML.NET's files are not part of this repository")
def test_mlnets_own_files_give_its_numbers():
    for case in json.loads((MLNET / "cases.json").read_text()):
        given = case["params"].keys() & {"threshold", "top_k", "k", "p"}
        options = [f"--{name.replace('_', '-')} {case['params'][name]}" for name in given]
        options += [] if case["params"].get("use_raw_score", True) else ["--threshold-probability"]
        found = values("evaluate", case["task"], MLNET / case["file"], "--convention mlnet", *options)
        for name, expected in case["expected"].items():
            if name == "AUPRC" and "auprc_range" in case:
                assert case["auprc_range"][0] <= found[name] <= case["auprc_range"][1]
            else:
                tolerance = case["tolerance_by_metric"].get(name, case["tolerance"])
                assert found[name] == pytest.approx(expected, abs=tolerance), (case["name"], name)


KEYS = ["=1+1", "[red]x[/red]", 'a"b\\c\nd', "\x1b[2J", "x\r@y", "-5"]


@pytest.fixture
def odd_keys(tmp_path):
    lines = "".join(json.dumps({"label": 1, "score": 2, "my key": key}) + "\n" for key in KEYS)
    return "evaluate regression", write(tmp_path, lines), COLUMNS, "--by 'my key' --metrics mae,r2"


def test_keys_stay_text_in_the_terminal(odd_keys):
    shown = run(*odd_keys).stdout
    assert all(text in shown for text in ("[red]x[/red]", r"\x1b[2J", r"c\nd"))


def test_keys_stay_text_in_a_spreadsheet(odd_keys):
    header, *rows = csv.reader(io.StringIO(run(*odd_keys, "--format csv").stdout, newline=""))
    assert header == ["my key", "rows", "mae", "r2"]
    assert sorted(rows) == sorted([key, "1", "1.0", ""] for key in ["'=1+1", *KEYS[1:]])


def test_keys_stay_text_in_prometheus(odd_keys):
    parser = pytest.importorskip("prometheus_client.parser")
    families = parser.text_string_to_metric_families(run(*odd_keys, "--format prometheus").stdout)
    samples = {family.name: family.samples for family in families}
    found = {each.labels["my_key"]: each.value for each in samples["aggregators_mae"]}
    assert found == dict.fromkeys(KEYS, 1)


def test_keys_that_look_alike_are_pointed_out(tmp_path):
    path = write(tmp_path, "label,score,k\n1,1,south\n1,1,South\n")
    notes = run("evaluate regression", path, COLUMNS, "--by k").stderr
    assert "'South' and 'south' in 'k' are separate" in notes


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--require auc>=0.8 --require 'Log_Loss < 0.5' --require rows==442", 0, ""),
        ("--require auc>=0.8 --require f1>0.9 --metrics auc", 1, "failed f1>0.9: f1 is 0.75"),
        ("--require auc>=0.8 --by segment", 1, "for segment=under 40"),
        ("--require auc<=1 --by label", 1, "auc is undefined"),
    ],
)
def test_gates(options, status, message):
    result = run(*BINARY, options)
    assert result.exit_code == status
    assert message in result.stderr
    assert "auc" in result.stdout


def test_no_rows_fail_a_gate(tmp_path):
    path = write(tmp_path, "label,score,k\n")
    assert run("evaluate binary", path, COLUMNS, "--by k --require auc>0").exit_code == 1
    assert values("evaluate binary", path, COLUMNS)["auc"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--treshold 1", "did you mean '--threshold'?"),
        ("--threshold", "expected one argument"),
        ("--resume", "--resume needs --save"),
        ("--require auc", "not a condition"),
        ("--require acuracy>0", "did you mean 'accuracy'?"),
        ("--require auc_low>0", "add --interval"),
        ("--top-k 3", "--top-k is not an option of the binary task"),
        ("--uncalibrated", "needs --threshold"),
        ("--window 1h", "--time and --window go together"),
        ("--interval 95", "such as 0.95"),
        ("--every soon", "--every must be a duration"),
        ("--encoding klingon", "is unknown"),
        ("--save no/such/folder/state", "cannot write there"),
        ("absent.csv", "absent.csv: no such file"),
        ("--by segment --max-groups 2", "--max-groups"),
    ],
)
def test_wrong_arguments(options, message):
    assert message in fault(*BINARY, options)


def test_inputs_are_neither_overwritten_nor_counted_twice(tmp_path):
    path = write(tmp_path, "label,score\n1,1\n")
    assert "would overwrite" in fault("evaluate binary", path, COLUMNS, "--save", path)
    assert "would overwrite a data file" in fault(*BINARY, "--save", path)
    assert "named twice" in fault("evaluate binary", path, path, COLUMNS)
    assert path.read_text() == "label,score\n1,1\n"


def test_weights_in_only_one_file_are_refused(tmp_path):
    plain = write(tmp_path, "y_true,y_pred\n1,1\n", "plain.csv")
    weighted = write(tmp_path, "y_true,y_pred,sample_weight\n1,1,2\n", "weighted.csv")
    assert "which the first file lacks" in fault("evaluate binary", plain, weighted)


def test_saved_states_merge_into_the_whole(tmp_path):
    header, *rows = EXAMPLE.read_text().splitlines(keepends=True)
    one, two, other = (tmp_path / name for name in ("one", "two", "other"))
    for state, part in (one, rows[:100]), (two, rows[100:]):
        run("evaluate binary", write(tmp_path, "".join([header, *part])), COLUMNS, "--save", state)
    assert values("merge", one, two, "--save", one)["auc"] == auc(DATA)
    assert ag.load(one).rows == 442
    run(*BINARY, "--threshold 0.3 --save", other)
    assert "other: cannot merge" in fault("merge", one, other)
    run(*BINARY, "--fixed-memory --save", other)
    assert "the same --fixed-memory setting" in fault("merge", one, other)
    assert "predictions.csv: " in fault("merge", EXAMPLE)


@pytest.mark.parametrize("metric", [ag.AUC(), ag.ROCCurve(), ag.ConfusionMatrix(threshold=0.5)], ids=repr)
def test_states_saved_in_python_are_shown(tmp_path, metric):
    metric = metric.fresh()
    metric.update([0, 1, 0, 1], [0.1, 0.9, 0.6, 0.4])
    metric.save(state := tmp_path / "state")
    assert list(values("merge", state)) == ["value"]
    assert "4 rows" in run("merge", state).stdout


def test_a_confusion_matrix_saved_in_python_is_a_table(tmp_path):
    matrix = ag.ConfusionMatrix()
    matrix.update([0] * 17 + [1], [0] * 17 + [1])
    matrix.save(state := tmp_path / "state")
    assert "17" in run("merge", state).stdout.split()
    assert "leave out --interval" in fault("merge", state, "--interval 0.9")


@pytest.mark.parametrize("typo", ["--metrics acu", "--require acu>0", "--require confusion_matrix>0"])
def test_a_refused_merge_replaces_no_state(tmp_path, typo):
    total, part = tmp_path / "total", tmp_path / "part"
    for state in total, part:
        run(*BINARY, "--save", state)
    fault("merge", total, part, "--save", total, typo)
    assert ag.load(total).rows == 442


@pytest.mark.parametrize("key", [7, 7.0, "7"])
def test_keys_from_python_are_the_same_keys(tmp_path, key):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    run("evaluate regression", write(tmp_path, "y_true,y_pred,k\n1,2,7\n1,2,7.0\n"), "--by k --save", ours)
    groups = ag.GroupBy(ag.report("regression"), "k")
    groups.update([1], [5], k=[key])
    groups.save(theirs)
    (group,) = values("merge", ours, theirs, "--metrics mae")
    assert (str(group["k"]), group["rows"], group["mae"]) == ("7", 3, 2)
    groups.update([1], [5], k=["7.0"])
    groups.save(theirs)
    assert "has both '7.0' and '7'" in fault("merge", ours, theirs)


def test_two_values_never_share_a_gauge(tmp_path):
    ag.Collection({"a b": ag.MAE(), "a-b": ag.MSE()}).save(state := tmp_path / "state")
    assert "would share a gauge" in fault("merge", state, "--format prometheus")


def test_a_fault_keeps_the_rows_counted_before_it(tmp_path):
    bad = write(tmp_path, "label,score\n1,oops\n")
    assert "442 earlier rows" in fault(*BINARY, bad, "--save", tmp_path / "state")
    assert not (tmp_path / "state").exists()
    assert ag.load(tmp_path / "state.partial").rows == 442


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "rich", None)
    assert 'pip install ".[cli]"' in fault(*BINARY)


def test_help_shows_each_task_its_own_options():
    binary, ranking = (run("evaluate", task, "--help").stdout for task in ("binary", "ranking"))
    assert ("--threshold" in binary, "--gains" in binary) == (True, False)
    assert ("--threshold" in ranking, "--gains" in ranking) == (False, True)
    assert run("--version").stdout == f"aggregators {ag.__version__}\n"


def test_a_call_inside_another_program_leaves_no_trace():
    def settings():
        return list(sys.meta_path), csv.field_size_limit(), list(map(signal.getsignal, range(1, 32)))

    before = settings()
    assert run(*BINARY).exit_code == 0
    assert settings() == before


def test_the_manuals_examples_print_what_it_shows(tmp_path, monkeypatch):
    page = (EXAMPLE.parent.parent / "docs" / "command-line.md").read_text(encoding="utf-8")
    (tmp_path / "examples").symlink_to(EXAMPLE.parent)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    sessions = "".join(re.findall(r"```console\n(.*?)```", page.replace("\\\n", ""), re.DOTALL))
    examples = [example.partition("\n") for example in sessions.split("$ aggregators ")[1:]]
    assert examples
    for command, _, shown in examples:
        result = run(command)
        assert (result.stdout + result.stderr).split() == shown.split(), command


def test_a_key_may_be_named_like_a_role(tmp_path):
    path = write(tmp_path, "label,score,id,query\n1,1,1,shoes\n0,1,2,shoes\n")
    (group,) = values("evaluate ranking", path, COLUMNS, "--query id --by query --k 1")
    assert (group["query"], group["ndcg@1"]) == ("shoes", 0.5)
