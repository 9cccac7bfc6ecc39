"""torch tensors as input."""

import tracemalloc

import pytest
import torch
from sklearn.metrics import jaccard_score

import aggregators as ag


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_tensors_with_gradients_count_as_their_float64_values(dtype):
    torch.manual_seed(0)
    labels, chances = (
        torch.randint(0, 5, (200,)),
        torch.randn(200, 5, requires_grad=True).softmax(1).to(dtype),
    )
    loss = ag.LogLoss()
    loss.update(labels[1:], chances[1:])
    loss.update(labels[0], chances[0])
    expected = -chances.detach().double()[torch.arange(200), labels].log().mean().item()
    assert loss.compute() == pytest.approx(expected, rel=1e-12)


def test_lists_of_tensors_and_reused_tensors():
    mae, predicted = ag.MAE(), torch.ones(2)
    mae.update([torch.tensor(0.0), torch.tensor(0.0)], list(predicted.clone().requires_grad_()))
    mae.update(torch.zeros(2), predicted)
    predicted += 5
    assert mae.compute() == 1


def test_a_list_of_single_losses_may_have_gaps():
    assert ag.Mean(nan_policy="omit").evaluate([torch.tensor(1.0), None, torch.tensor(2.0)]) == 1.5


def test_a_marker_that_bfloat16_has_rounded_is_refused():
    true, predicted = torch.tensor([[1, -100, -9999]]).bfloat16(), torch.ones(1, 3)
    assert ag.Elementwise(ag.MAE(), ignore_index=-100).evaluate(true[:, :2], predicted[:, :2]) == 0
    with pytest.raises(ag.InputError, match="cannot hold ignore_index=-9999"):
        ag.Elementwise(ag.MAE(), ignore_index=-9999).update(true, predicted)


def test_perplexity_of_shifted_bfloat16_logits_is_that_of_torch():
    torch.manual_seed(0)
    logits, labels = (
        torch.randn(4, 257, 32_000, requires_grad=True).bfloat16(),
        torch.randint(32_000, (4, 257)),
    )
    labels[0, 200:] = labels[1, :30] = -100
    perplexity = ag.Elementwise(ag.Perplexity(logits=True), class_axis=-1, ignore_index=-100)
    tracemalloc.start()
    perplexity.update(labels[:, 1:], logits[:, :-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    loss = torch.nn.functional.cross_entropy(logits[:, :-1].double().flatten(0, 1), labels[:, 1:].flatten())
    assert perplexity.compute() == pytest.approx(loss.exp().item(), rel=1e-6)
    assert peak < logits.nbytes


def test_mean_iou_of_images_is_that_of_scikit_learn():
    torch.manual_seed(0)
    logits, labels = torch.randn(3, 5, 128, 160), torch.randint(5, (3, 128, 160), dtype=torch.uint8)
    labels[torch.rand(labels.shape) < 0.1] = 255
    kept = labels != 255
    expected = jaccard_score(labels[kept], logits.argmax(1)[kept], average="macro")
    iou = ag.Elementwise(ag.Jaccard(average="macro"), class_axis=1, ignore_index=255)
    for scores in logits, logits.to(memory_format=torch.channels_last), logits.double():
        assert iou.evaluate(labels, scores) == pytest.approx(expected)


@pytest.mark.parametrize("column", [torch.clone, list])
@pytest.mark.parametrize(
    ("dtype", "limit"), [(torch.float32, 2**24), (torch.float16, 2048), (torch.bfloat16, 256)]
)
def test_keys_that_a_narrow_float_may_have_rounded_are_refused(dtype, limit, column):
    groups, zeros = ag.GroupBy(ag.MAE(), "key"), torch.zeros(2)
    for _ in range(3):
        groups.update(zeros, zeros, key=column(torch.tensor([1, limit - 1], dtype=dtype)))
    with pytest.raises(ag.InputError, match=r"'key'.*too large for b?float"):
        groups.update(zeros, zeros, key=column(torch.tensor([1, limit + 1], dtype=dtype)))
    assert groups.counts() == {1: 3, limit - 1: 3}
