"""torch tensors as input."""

import pytest
import torch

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
