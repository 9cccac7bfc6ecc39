"""What the first rows show about the labels: their classes, and whether the predictions are labels too."""

from collections import Counter
from collections.abc import Sequence

from aggregators.cli import names
from aggregators.cli.errors import Problem, quoted, say
from aggregators.cli.request import Request

Values = set[float | str]
Sample = Counter[float | str]  # how often each value is among the first rows of a column

MANY_SCORES = 20  # distinct ones, which would hardly all lie on one side of 0.5 by chance


def learn(request: Request, labels: Sample, predictions: Sample, score_columns: Sequence[str]) -> None:
    """Complete a request from the first labels, and the first predictions if they are one column."""
    repeated = {label for label in labels if labels[label] > 1 and request.reading.skip_bad_lines}
    _learn_classes(request, repeated or set(labels), score_columns)  # a label that is seen once may be torn
    if predictions and request.task in ("binary", "multiclass", "cluster"):
        _tell_labels_from_scores(request, set(labels), set(predictions))


def fix_binary_labels(request: Request, labels: Sample, is_resumed: bool) -> None:
    """Choose the two labels that count where bad lines are skipped.

    The library takes the first two that it meets. If one of those was torn, a whole class would be skipped.
    """
    positive = request.options.get("pos_label", 1)
    others = [(label, count) for label, count in labels.most_common() if not _are_alike(label, positive)]
    (negative, count), (rival, rival_count) = [*others, ("", 0), ("", 0)][:2]
    if rival_count > max(1, count / 10) and "pos_label" in request.options:
        cause = f"the labels have {quoted(negative)} and {quoted(rival)}, and neither is {quoted(positive)}"
        raise Problem(f"{cause}; pass one of them to --pos-label, or use the multiclass task")
    if count > max(1, rival_count):
        is_whole = isinstance(negative, float) and negative.is_integer()
        if isinstance(negative, str) if isinstance(positive, str) else is_whole:
            request.binary_labels = [negative, positive]
    elif "pos_label" in request.options and not is_resumed:
        remedy = (
            f"pass --classes NEGATIVE,{positive}" if request.task == "binary" else "write them as 0 and 1"
        )
        raise Problem(f"the first rows are too few to tell a torn label from a real one; {remedy}")


def _are_alike(one: object, other: object) -> bool:
    return names.loosely(str(one)) == names.loosely(str(other))


def _learn_classes(request: Request, true: Values, columns: Sequence[str]) -> None:
    """Where the labels are names, the names of the columns of scores may list the classes."""
    options, texts = request.options, [label for label in true if isinstance(label, str)]
    is_wanted = request.task == "multiclass" or (request.task == "binary" and "pos_label" in options)
    if not is_wanted or "classes" in options or len(columns) < 2 or not 0 < len(texts) == len(true):
        return
    if classes := names.classes_named_in(columns, texts):
        positive = options.get("pos_label", "")
        options["classes"] = [positive if names.fold(c) == names.fold(str(positive)) else c for c in classes]
        request.labels_are_names = True


def _tell_labels_from_scores(request: Request, true: Values, predicted: Values) -> None:
    task = request.task
    if not (request.predicts_labels or request.says_scores):
        positive = request.options.get("pos_label", 1)
        request.predicts_labels = task != "binary" or _are_binary_labels(true, predicted, positive)
    if task == "binary":
        _check_binary_values(request, true, predicted)
    elif any(isinstance(each, float) and not each.is_integer() for each in predicted):
        each = "score for each class" if task == "multiclass" else "distance to each centroid"
        cause = "the predictions are one column of fractions, which are no labels"
        raise Problem(f"{cause}; name several columns, or a list, with a {each}")
    if task == "cluster" and not (true or request.typed["y_true"]):
        raise Problem("clusters' ids can only be compared with labels; name those with --y-true")
    if request.predicts_labels and not request.named_labels:
        request.labels_are_names |= any(isinstance(value, str) for value in true | predicted)
        if task == "multiclass" and true:
            _refuse_other_spellings(true, predicted)


def _are_binary_labels(true: Values, predicted: Values, positive: float | str) -> bool:
    """0 and 1 mean the same as labels and as scores. They are read as scores, so later rows may be either."""
    if all(isinstance(value, str) for value in true | predicted):
        return True
    if positive == 1 and true <= {0, 1}:
        return False
    # In a file that is sorted by label, the first rows show the other label only among the predictions.
    known = true | {positive}
    are_ids = all(not isinstance(each, str) and float(each).is_integer() for each in known | predicted)
    return predicted <= known or (are_ids and len(known | predicted) == 2)


def _check_binary_values(request: Request, true: Values, predicted: Values) -> None:
    scores = [each for each in predicted if isinstance(each, float)]
    # More than two names beside numeric labels are unreadable scores, which counting will report.
    are_names = not scores and (len(predicted) <= 2 or str in map(type, true))
    if are_names and true and len(predicted) + len(true) > 2 and not request.named_labels:
        _refuse_other_spellings(true, predicted)
        cause = f"the labels are names, such as {quoted(min(true, key=str))}"
        raise Problem(f"{cause}; pass --pos-label to say which is positive")
    are_high = len(scores) >= MANY_SCORES and 0.5 <= min(scores) <= max(scores) <= 1
    if are_high and len(true) == 2 and not request.says_scores:
        cause = "none of the first scores is below 0.5"  # as from Hugging Face's pipelines, or PyCaret
        say(f"{cause}; if they are the confidence in a predicted label, give that label to --y-pred")


def _refuse_other_spellings(true: Values, predicted: Values) -> None:
    """Labels that can never match, such as `Cat` and `cat` or names and ids, would just count as errors."""
    labels, in_both = sorted(true | predicted, key=str), true & predicted
    usual = {names.loosely(str(label)): label for label in [*labels, *in_both]}
    twins = ((usual[names.loosely(str(label))], label) for label in labels if label not in in_both)
    pairs = [(one, other, ", or list all the classes with --classes") for one, other in twins if one != other]
    same_type = set(map(type, true)) & set(map(type, predicted))
    if true.isdisjoint(predicted) and (not same_type or min(len(true), len(predicted)) > 2):
        pairs.append((min(true, key=str), min(predicted, key=str), " in the labels and the predictions"))
    if pairs:
        first, second, remedy = quoted(pairs[0][0]), quoted(pairs[0][1]), pairs[0][2]
        raise Problem(
            f"some labels are spelled like {first} and some like {second}; spell them alike{remedy}"
        )
