"""Predicted labels, labels in another file, pairing by name, and metrics from the catalogue."""

import numpy as np
import pytest
from cli_support import COLUMNS, EXAMPLE, fault, run, values, write
from sklearn import metrics

import aggregators as ag

TRUE, PREDICTED = np.array([0, 0, 0, 1, 1, 1, 1, 2]), np.array([0, 1, 0, 1, 1, 2, 0, 2])
PAIR = "--y-true y --y-pred p"


def labels_file(folder, names):
    rows = (f"{names[true]},{names[predicted]}\n" for true, predicted in zip(TRUE, PREDICTED, strict=True))
    return write(folder, "y,p\n" + "".join(rows))


@pytest.mark.parametrize(
    ("negative", "positive", "options"),
    [
        ("ham", "spam", "--pos-label spam"),
        ("0", "1", ""),
        ("FALSE", "TRUE", ""),
        ("0.0", "1.0", ""),
        ("-1", "1", ""),
        ("1", "2", "--pos-label 2"),
        ("2", "1", "--pos-label 1"),
        ("1", "0", "--pos-label 0"),
        ("0", "1", "--predicted-labels"),
    ],
)
def test_binary_labels_give_the_metrics_that_labels_allow(tmp_path, negative, positive, options):
    found = values("evaluate binary", labels_file(tmp_path, [negative, positive, positive]), PAIR, options)
    assert found["confusion_matrix"] == metrics.confusion_matrix(TRUE > 0, PREDICTED > 0).tolist()
    assert not {"auc", "log_loss"} & found.keys()


def test_scores_that_start_with_0_and_1_are_scores(tmp_path):
    first, second = write(tmp_path, "y,p\n1,1\n0,0\n", "a.csv"), write(tmp_path, "y,p\n1,.3\n0,.4\n", "b.csv")
    assert values("evaluate binary", first, second, PAIR)["auc"] == 0.75
    for path in first, second:
        run("evaluate binary", path, PAIR, "--save", path.with_suffix(".state"))
    assert values("merge", tmp_path / "a.state", tmp_path / "b.state")["auc"] == 0.75
    assert "auc" not in values("merge", tmp_path / "a.state")
    assert values("evaluate binary", first, PAIR, "--metrics auc") == {"auc": 1}


@pytest.mark.parametrize(
    ("names", "options"),
    [("abc", ""), ("abc", "--classes c,a,b"), ([3, 10, 7], ""), ([1, 2, "other"], "")],
)
def test_multiclass_and_cluster_labels(tmp_path, names, options):
    path = labels_file(tmp_path, names)
    found = values("evaluate multiclass", path, PAIR, options)
    assert found["f1_macro"] == pytest.approx(metrics.f1_score(TRUE, PREDICTED, average="macro"))
    assert found["class_accuracy"][str(names[1])] == 0.5
    assert "log_loss" not in found
    assert values("evaluate cluster", path, PAIR, "--metrics nmi,adjusted_rand_index") == {
        "nmi": pytest.approx(metrics.normalized_mutual_info_score(TRUE, PREDICTED)),
        "adjusted_rand_index": pytest.approx(metrics.adjusted_rand_score(TRUE, PREDICTED)),
    }


def test_predicted_labels_merge_with_those_from_python(tmp_path):
    report = ag.report("multiclass")
    report.update([2, 2], [2, 2])
    report.save(tmp_path / "theirs")
    run("evaluate multiclass", labels_file(tmp_path, [0, 1, 2]), PAIR, "--save", tmp_path / "ours")
    assert values("merge", tmp_path / "ours", tmp_path / "theirs")["accuracy"] == 0.7


def test_the_confusion_matrix_names_the_classes_that_were_found(tmp_path):
    shown = run("evaluate multiclass", labels_file(tmp_path, ["owl", "cat", "dog"]), PAIR).stdout
    lines = {line.split()[0]: line.split()[1:] for line in shown.splitlines() if line.strip()}
    assert dict(zip(lines["true"][2:], lines["owl"], strict=True)) == {"owl": "2", "cat": "1", "dog": "0"}


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("multiclass", "Cat,cat\nDog,dog\n", "spell them alike"),
        ("multiclass", "0,LABEL_0\n1,LABEL_1\n", "spelled like '0' and some like 'LABEL_0'"),
        ("multiclass", "cat,cat\ncat.,cat\n", "spelled like 'cat' and some like 'cat.'"),
        ("binary", "ham,ham\nspam,ham\n", "--pos-label"),
        ("binary --pos-label spam --metrics auc", "ham,ham\nspam,ham\n", "scores"),
        (
            "binary --pos-label spam",
            "spam,.1\nhma,.1\nham,.1\nham,.1\nspam,.1\n",
            "line 3, column 'y': 'hma'",
        ),
        (
            "binary",
            "ham,.1\nspam,.9\n",
            "holds names, such as 'ham' and 'spam', not numbers; pass --pos-label",
        ),
        (
            "regression",
            "1,low\n2,high\n",
            "holds names, such as 'low' and 'high', not numbers; use the binary",
        ),
        ("multiclass --metrics log_loss", "a,a\n", "it needs scores"),
        ("binary", "0,LABEL_0\n1,LABEL_1\n", "spell them alike in the labels and the predictions"),
        ("multiclass", "dog,dog\n" * 300_000 + "dog,Dog\n", "some predictions are 'Dog'"),
        ("regression", "1,2024-01-05\n2,2024-01-06\n", "holds dates or times"),
        ("regression", "1,1\n2,high\n", "line 3, column 'p': 'high' is not a number; correct it"),
    ],
    ids=lambda each: each[:30],
)
def test_messages_say_what_a_column_holds(tmp_path, arguments, content, message):
    assert message in fault("evaluate", arguments, write(tmp_path, "y,p\n" + content), PAIR)


@pytest.mark.parametrize(
    ("header", "first", "options"),
    [
        (".pred_class,.pred_dog,.pred_cat", "cat", "--y-pred .pred_* --classes cat,dog"),
        ("p_best,p_dog,p_cat", "cat", "--y-pred p_* --classes cat,dog"),
        ("predict,p1,p0", "0", "--y-pred p*"),
        ("pred_label,pred_1,pred_0", "0", "--y-pred pred*"),
    ],
)
def test_a_wildcard_leaves_out_predicted_labels(tmp_path, header, first, options):
    path = write(tmp_path, f"y,{header}\n{first},{first},0.25,0.75\n")
    found = values("evaluate multiclass", path, "--y-true y", options)
    assert found["log_loss"] == pytest.approx(-np.log(0.75))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("y,p_-1,p_0,p_1\n-1,.8,.1,.1\n1,.1,.1,.8\n", "--y-pred p_* --classes -1,0,1"),
        ("y,p_spam,p_not_spam\nspam,.9,.1\n", "--y-pred p_* --classes not_spam,spam"),
        ("y,probDog,probCat\ndog,.9,.1\n", "--y-pred prob* --classes cat,dog"),
        ("y,p_cow,p_cat\nCat,.1,.9\n", "--y-pred p_*"),
        ("y,probability(dog),probability(cat)\ndog,.9,.1\n", "--y-pred probability*"),
        ("y,X2,X3,X1\n2,.8,.1,.1\n", "--y-pred X2,X3,X1 --classes 1,2,3"),
    ],
)
def test_scores_are_paired_with_classes_by_name(tmp_path, content, options):
    assert values("evaluate multiclass", write(tmp_path, content), "--y-true y", options)["accuracy"] == 1


@pytest.mark.parametrize(
    ("arguments", "content"),
    [
        ("multiclass --y-pred Score --classes 2,0,1", "y,Score.0,Score.1,Score.2\n2,.8,.1,.1\n"),
        ("multiclass --y-pred p_*", "y,p_1,p_2,p_3\n1,.8,.1,.1\n2,.1,.8,.1\n"),
        ("binary --y-pred .pred_No --pos-label Yes", "y,.pred_No\nYes,.1\nNo,.9\n"),
    ],
)
def test_names_that_contradict_the_classes_are_refused(tmp_path, arguments, content):
    message = fault("evaluate", arguments, write(tmp_path, content), "--y-true y")
    assert "--classes" in message or "--pos-label" in message


def test_two_named_columns_give_the_positive_class(tmp_path):
    path = write(tmp_path, "y,.pred_class,.pred_Yes,.pred_No\nYes,Yes,.9,.1\nNo,No,.2,.8\n")
    found = values("evaluate binary", path, "--y-true y --y-pred .pred_* --pos-label yes")
    assert found["log_loss"] == pytest.approx(-np.log([0.9, 0.8]).mean())


def test_the_confidence_in_a_predicted_label_is_not_taken_for_a_score(tmp_path):
    path = write(tmp_path, '{"y": "NEG", "o": {"label": "NEG", "score": 0.99}}\n' * 2)
    assert "and one score" in fault("evaluate binary", path, "--y-true y --y-pred o.* --pos-label POS")


def test_logits_says_yes_or_no(tmp_path):
    scores = np.array([[2.0, 0, 5], [1, 0, -3], [0, 4, 1], [3, 3.5, 9], [-1, -2, -4]])
    true = [0, 0, 1, 2, 1]
    path = write(tmp_path, "y,p\n" + "".join(f"{y},{row}\n" for y, row in zip(true, scores, strict=True)))
    assert "--logits" in fault("evaluate multiclass", path, PAIR, "--metrics auc")
    chances = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    for option, ranked in ("--logits", chances), ("--no-logits", scores):
        expected = metrics.roc_auc_score(np.eye(3)[true], ranked)
        assert values("evaluate multiclass", path, PAIR, "--metrics auc", option)["auc"] == pytest.approx(
            expected
        )


@pytest.fixture
def contest(tmp_path):
    solution = write(tmp_path, "Id,Price,Usage\n1,10,Public\n2,20,Private\n3,30,Public\n", "solution.csv")

    def command(rows):
        submission = write(tmp_path, "id,Price\n" + rows, "submission.csv")
        return "evaluate regression", submission, "--y-true Price --y-pred Price --on id --labels", solution

    return command


def test_labels_are_matched_by_id_in_any_order(contest):
    found = values(*contest("3.0,33\n1,11\n2,15\n"), "--by Usage --metrics mae")
    assert found == [{"Usage": "Private", "rows": 1, "mae": 5}, {"Usage": "Public", "rows": 2, "mae": 2}]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1\n", "2 ids missing from submission.csv, such as '2'"),
        ("", "3 ids missing from"),
        ("1,1\n2,1\n3,1\n7,1\n", "1 id not in solution.csv, such as '7'"),
        ("1,1\n2,1\n3,1\n2,1\n", "1 id repeated in submission.csv, such as '2'"),
        ("1,1\n,1\n", "1 row without an id, such as row 2"),
        ("1,1\n2,\n3,1\n", "submission.csv, id '2', column 'Price': the value is missing"),
    ],
)
def test_ids_that_do_not_match_are_refused(contest, tmp_path, rows, message):
    assert message in fault(*contest(rows), "--save", tmp_path / "state").replace(f"{tmp_path}/", "")
    assert not list(tmp_path.glob("state*"))


def test_one_column_is_never_compared_with_itself(contest):
    command, submission, _, solution = contest("1,11\n")
    assert "--labels FILE" in fault(command, solution, submission, "--y-true Price --y-pred price")
    assert "themselves" in fault(*contest("1,11\n")[:3], submission)


def test_matrices_with_the_same_names_and_ids_of_two_columns(tmp_path):
    solution = write(tmp_path, 'a,b,cat,dog\n"x,",y,1,0\nx,",y",0,1\n', "solution.csv")
    submission = write(tmp_path, 'a,b,dog,cat\nx,",y",.9,.2\n"x,",y,.1,.8\n', "submission.csv")
    options = "--on a,b --y-true cat,dog --y-pred dog,cat --labels"
    assert values("evaluate multilabel", submission, options, solution)["accuracy"] == 1


def test_any_metric_by_name(tmp_path):
    data = np.genfromtxt(EXAMPLE, delimiter=",", names=True, dtype=None, encoding="utf-8")
    mcc = pytest.approx(metrics.matthews_corrcoef(data["label"], data["score"] > 0.4))
    brier = pytest.approx(metrics.brier_score_loss(data["label"], data["score"]))
    command = "evaluate binary", EXAMPLE, COLUMNS, "--threshold 0.4"
    assert values(*command, "--metrics mcc,brier_score") == {"mcc": mcc, "brier_score": brier}
    assert run(*command, "--require mcc>0.9").exit_code == 1
    assert "mape is not a metric of the binary task, but of regression" in fault(*command, "--metrics mape")
    assert "did you mean 'brier_score'?" in fault(*command, "--metrics brier_scor")


def test_fixed_memory_reaches_an_added_metric(tmp_path):
    path, state = write(tmp_path, "y_true,y_pred\n0,1\n0,2\n0,9\n"), tmp_path / "state"
    assert values("evaluate regression", path, "--fixed-memory --metrics median_ae --save", state) == {
        "median_ae": 2
    }
    assert isinstance(ag.load(state)["median_ae"].buffer, ag.Sketch)


def test_the_catalogue_is_listed_by_task():
    everything, ranking = run("metrics").stdout.split(), run("metrics ranking").stdout.split()
    assert {"mcc", "mape", "mrr"} <= set(everything)
    assert "mrr" in ranking
    assert "mape" not in ranking


@pytest.mark.parametrize(("positive", "negative"), [(0, 1), (2, 1)])
def test_predicted_ids_are_labels_though_the_first_rows_have_one_class(tmp_path, positive, negative):
    rows = "".join(f"{positive},{each}\n" for each in (positive, positive, negative))
    found = values("evaluate binary", write(tmp_path, "y_true,y_pred\n" + rows), f"--pos-label {positive}")
    assert found["recall"] == 2 / 3


def test_a_key_given_by_number_comes_from_one_file(tmp_path):
    labels = write(tmp_path, "id,y_true,usage\n1,2,public\n", "solution.csv")
    predictions = write(tmp_path, "id,y_pred,model\n1,3,a\n")
    found = values("evaluate regression", predictions, "--labels", labels, "--on id --by 3 --metrics mae")
    assert found == [{"usage": "public", "rows": 1, "mae": 1}]
