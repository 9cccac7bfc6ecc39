"""Tensors of a training loop, through `Elementwise`. Both sides get the same float32 torch tensors.

`rows` counts the elements of the labels, over all steps.
"""

from collections.abc import Callable, Sequence
from typing import Any

import aggregators as ag
from benchmarks.harness import Race, workload
from benchmarks.peers import torcheval

FLOAT32_TOLERANCE = 1e-4  # the peers add up in float32

Step = tuple[Any, Any]  # labels, and predictions


def steps_of(make: Callable[[], Step], rows: int) -> list[Step]:
    """Two different steps in turn, so that a step is not still in the cache when it comes again."""
    import torch

    torch.manual_seed(0)
    steps = [make(), make()]
    return [steps[number % 2] for number in range(max(1, rows // steps[0][0].numel()))]


def ours(make: Callable[[], ag.Aggregator], steps: Sequence[Step]) -> Callable[[], Any]:
    def run() -> Any:
        metric = make()
        for labels, predictions in steps:
            metric.update(labels, predictions)
        return metric.compute()

    return run


def peer(make: Callable[[], Any], steps: Sequence[Step]) -> Callable[[], float]:
    import torch

    @torch.inference_mode()
    def run() -> float:
        metric = make()
        for labels, predictions in steps:
            metric.update(predictions, labels)
        return float(metric.compute())

    return run


@workload("MSE of 16 x 3 x 224 x 224 tensors", rows=48_000_000, floor=1, goal=1)
def image_errors(rows: int) -> Race:
    import torch
    import torchmetrics

    steps = steps_of(lambda: (torch.rand(16, 3, 224, 224), torch.rand(16, 3, 224, 224)), rows)
    peers = {"torchmetrics": peer(torchmetrics.MeanSquaredError, steps)}
    return Race(ours(lambda: ag.Elementwise(ag.MSE()), steps), peers, FLOAT32_TOLERANCE)


def perplexity_race(rows: int, ignore: Callable[[Any], Any]) -> Race:
    import torch
    from torchmetrics.text import Perplexity

    steps = steps_of(lambda: (ignore(torch.randint(32_000, (4, 160))), torch.randn(4, 160, 32_000)), rows)
    metrics = torcheval()
    peers = {
        "torchmetrics": peer(lambda: Perplexity(ignore_index=-100), steps),
        "torcheval": peer(lambda: metrics.Perplexity(ignore_index=-100), steps),
    }
    tokens = ours(lambda: ag.Elementwise(ag.Perplexity(logits=True), class_axis=-1, ignore_index=-100), steps)
    return Race(tokens, peers, FLOAT32_TOLERANCE)


@workload("Perplexity of 4 x 160 x 32,000 logits, a tenth padding", rows=2_560, floor=1, goal=1.5)
def padded_tokens(rows: int) -> Race:
    import torch

    lengths = torch.tensor([[160], [152], [140], [124]])
    return perplexity_race(rows, lambda labels: labels.masked_fill(torch.arange(160) >= lengths, -100))


@workload("The same, a tenth ignored at random", rows=2_560, floor=1, goal=1.5)
def scattered_tokens(rows: int) -> Race:
    import torch

    return perplexity_race(rows, lambda labels: labels.masked_fill(torch.rand(4, 160) < 0.1, -100))


@workload("Mean IoU of 4 x 19 x 256 x 320 logits, a tenth ignored", rows=3_300_000, floor=2, goal=5)
def segmentation(rows: int) -> Race:
    import torch
    from torchmetrics.classification import MulticlassJaccardIndex

    def step() -> Step:
        labels = torch.randint(19, (4, 256, 320))
        return labels.masked_fill(torch.rand(labels.shape) < 0.1, 255), torch.randn(4, 19, 256, 320)

    steps = steps_of(step, rows)
    unchecked = peer(lambda: MulticlassJaccardIndex(19, ignore_index=255, validate_args=False), steps)
    pixels = ours(lambda: ag.Elementwise(ag.Jaccard(average="macro"), class_axis=1, ignore_index=255), steps)
    return Race(pixels, {"torchmetrics, unchecked": unchecked}, FLOAT32_TOLERANCE)
