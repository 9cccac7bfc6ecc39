"""Cuts tensors of any shape into batches that have a row for each element."""

from __future__ import annotations

import math
import sys
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.scratch import scratch
from aggregators.inputs.arrays import as_array, missing_rows
from aggregators.inputs.batch import Batch
from aggregators.inputs.binding import MAX_WIDTH, Binder, Source
from aggregators.inputs.pairing import order_like

Shape = tuple[int, ...]
Tensors = list["Array | None"]  # for each source: the elements' axes, and then any axis of classes

MAX_COPY = 1 << 20  # values copied at a time where a view will not do
MIN_VIEW = 1 << 16  # values from which a batch of their own costs less than copying them


class ElementBatch(Batch):
    """Rows that are the elements from `start` on, of labels of this `shape`; or only those in `kept`."""

    shape: Shape
    start = 0
    kept: Array | None = None

    def located(self, error: InputError) -> InputError:
        if error.row is None:
            return error
        row = self.start + (error.row if self.kept is None else int(self.kept[error.row]))
        element = tuple(map(int, np.unravel_index(row, self.shape)))
        return InputError(f"{error.problem} (at the element {element})", row, error.column)


@dataclass(frozen=True)
class Elements:
    """How `Elementwise` reads tensors."""

    class_axis: int | None
    ignore_index: Any

    def batches(self, binder: Binder, given: Sequence[Any]) -> Iterator[tuple[Batch, int]]:
        """Batches and their sizes, in the order of the elements. Large ones are views of the tensors."""
        # NumPy lacks bfloat16, so such a tensor is viewed as integers, and widened a part at a time.
        own_roles = *binder.by_role["y_true"], *binder.by_role["y_pred"]
        as_bits = {at: _bfloat16_bits(given[at]) for at in own_roles if _is_bfloat16(given[at])}
        converted = binder.converted([as_bits.get(at, value) for at, value in enumerate(given)])
        if all(array is None or array.shape == (0,) for array in converted):
            return
        if as_bits.keys() & binder.by_role["y_true"]:
            self._require_bfloat16_index()
        whole = ElementBatch()
        whole.names = _pair_frames(binder.sources, converted, self.class_axis)
        tensors, whole.shape = self._aligned(binder.sources, converted)
        whole.categories = converted.categories
        for rows, size in _flattened(tensors, whole.shape) if math.prod(whole.shape) else ():
            for at in as_bits:
                rows[at] = _from_bfloat16_bits(rows[at])
            batch = whole.holding(rows)
            if self.ignore_index is None:
                yield batch, size
            else:
                yield from _kept_rows(batch, self._kept([rows[at] for at in binder.by_role["y_true"]]), size)
            whole.start += size

    def _require_bfloat16_index(self) -> None:
        index = self.ignore_index
        if isinstance(index, int | float) and abs(math.frexp(index)[0]) * 2**8 % 1 > 0:  # 8 significant bits
            problem = f"is bfloat16, which cannot hold ignore_index={index!r}; mark the elements with NaN"
            raise InputError(problem, column="y_true")

    def _kept(self, labels: Tensors) -> Array:
        """The positions of the rows that are not ignored."""
        if not (ignored := [self._is_ignored(each) for each in labels if each is not None]):
            raise InputError("is needed, since ignore_index is a value of the labels", column="y_true")
        return np.flatnonzero(~reduce(np.logical_or, ignored))

    def _is_ignored(self, labels: Array) -> Array:
        if labels.ndim > 1:
            raise InputError("has a value for each class, so ignore_index cannot mark it", column="y_true")
        if self.ignore_index != self.ignore_index:
            return missing_rows(labels)
        if labels.dtype.kind != "O" and (labels.dtype.kind in "UT") != isinstance(self.ignore_index, str):
            problem = (
                f"holds {labels.dtype.name} values, so ignore_index={self.ignore_index!r} would match none"
            )
            raise InputError(f"{problem}; give it the labels' type", column="y_true")
        if labels.dtype.kind == "O":  # pandas' NA cannot be compared
            labels = np.where(missing_rows(labels), np.array(None), labels)
        return np.asarray(labels == self.ignore_index)

    def _aligned(self, sources: Sequence[Source], arrays: Batch) -> tuple[Tensors, Shape]:
        """Views that all start with the elements' axes, and the shape of those."""
        present = [(at, sources[at], array) for at, array in enumerate(arrays) if array is not None]
        scores = [
            self._classes_last(array, source) for _, source, array in present if source.role == "y_pred"
        ]
        has_classes = bool(scores) and self.class_axis is not None
        labels = next((array for _, source, array in present if source.role == "y_true"), present[0][2])
        shape = (scores[0].shape[:-1] if has_classes else scores[0].shape) if scores else labels.shape
        if _without_ones(labels.shape) == _without_ones(shape):
            shape = min(labels.shape, shape, key=len)
        tensors: Tensors = [None] * len(arrays)
        for at, source, array in present:
            if source.role == "y_pred":
                tensors[at] = self._matching(self._classes_last(array, source), shape, has_classes, source)
            elif source.role != "y_true":
                is_absent = source.role == "sample_weight" and not array.ndim and array.item() is None
                tensors[at] = None if is_absent else _spread(array, shape, source)
            elif has_classes and array.ndim == scores[0].ndim and array.size == scores[0].size:
                tensors[at] = self._matching(self._classes_last(array, source), shape, True, source)
            else:
                tensors[at] = self._matching(array, shape, False, source)
        return tensors, shape

    def _classes_last(self, scores: Array, source: Source) -> Array:
        if self.class_axis is None:
            return scores
        if not -scores.ndim <= self.class_axis < scores.ndim:
            problem = f"has shape {scores.shape}, without a class_axis={self.class_axis}"
            raise InputError(problem, column=source.name)
        axes = list(range(scores.ndim))
        axes.append(axes.pop(self.class_axis))
        if not 0 < scores.shape[self.class_axis] <= MAX_WIDTH:
            problem = f"has shape {scores.shape}; its class axis must hold 1 to {MAX_WIDTH:,} classes"
            raise InputError(problem, column=source.name)
        return scores.transpose(axes)

    def _matching(self, array: Array, shape: Shape, has_classes: bool, source: Source) -> Array:
        """Labels or predictions in the elements' shape, from which they may differ by axes of length 1."""
        own = array.shape[:-1] if has_classes else array.shape
        if _without_ones(own) != _without_ones(shape):
            if self.class_axis is None:
                remedy = "; match them, or say which axis of y_pred holds the classes with class_axis="
            else:
                remedy = f" apart from class_axis={self.class_axis}; match them, or choose another axis"
            raise InputError(f"has shape {own}, but the predictions have {shape}{remedy}", column=source.name)
        return array.reshape(shape + _without_ones(array.shape[len(own) :]))


def _is_bfloat16(values: Any) -> bool:
    return hasattr(type(values), "detach") and str(values.dtype) == "torch.bfloat16"


def _bfloat16_bits(tensor: Any) -> Array:
    return as_array(tensor.detach().view(sys.modules["torch"].int16))


def _from_bfloat16_bits(bits: Any) -> Array:
    return np.asarray(np.left_shift(bits, 16, dtype=np.int32).view(np.float32))


def _without_ones(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _spread(array: Array, shape: Shape, source: Source) -> Array:
    """Weights, keys or times for each element, from those for the leading axes, such as for each sample."""
    if array.ndim > len(shape) and _without_ones(array.shape) == _without_ones(shape):
        return array.reshape(shape)
    if array.ndim > len(shape) or any(n not in (1, m) for n, m in zip(array.shape, shape, strict=False)):
        raise InputError(
            f"has shape {array.shape}, but the elements have {shape}; give one value, one for each sample, "
            "or one for each element. An axis of length 1 is repeated",
            column=source.name,
        )
    return np.broadcast_to(array.reshape(array.shape + (1,) * (len(shape) - array.ndim)), shape)


def _pair_frames(sources: Sequence[Source], converted: Batch, class_axis: int | None) -> dict[int, Any]:
    """Put the columns of frames whose cells become rows in one order. Returns the names that still count."""
    if class_axis in (1, -1):
        return dict(converted.names)
    frames = {at: names for at, names in converted.names.items() if len(names) > 1}
    first = min(frames, key=lambda at: sources[at].role != "y_true", default=-1)
    for at, names in frames.items():
        values = converted[at]
        if (order := order_like(names, frames[first])) and values is not None and values.ndim == 2:
            converted[at] = values[:, order]
    return {at: names for at, names in converted.names.items() if at not in frames}


def _is_flat(array: Array, axes: int) -> bool:
    """Whether the first axes can be viewed as one."""
    steps = [(n, stride) for n, stride in zip(array.shape[:axes], array.strides, strict=False) if n > 1]
    return all(outer == inner * length for (_, outer), (length, inner) in pairwise(steps))


def _flattened(tensors: Tensors, shape: Shape) -> Iterator[tuple[Tensors, int]]:
    """The elements in order, as rows: long stretches as views, and short ones copied a few at a time."""
    present = [array for array in tensors if array is not None]
    values, size = max(array.size for array in present), math.prod(shape)
    if values <= MIN_VIEW:
        yield _as_rows(tensors, len(shape), size), size
    elif all(_is_flat(array, len(shape)) for array in present):
        rows = _as_rows(tensors, len(shape), size)
        # The checks copy any type but these, to widen it.
        stay_views = all(each.dtype in (np.float32, np.float64) for each in present if each.size == values)
        step = size if stay_views else math.ceil(MAX_COPY * size / values)
        for start in range(0, size, step):
            yield _sliced(rows, start, step), min(step, size - start)
    elif values // shape[0] >= MIN_VIEW:
        for index in range(shape[0]):
            yield from _flattened([None if each is None else each[index] for each in tensors], shape[1:])
    else:
        step = MAX_COPY // (values // shape[0])
        for start in range(0, shape[0], step):
            count = size // shape[0] * min(step, shape[0] - start)
            yield _as_rows(_sliced(tensors, start, step), len(shape), count), count


def _sliced(tensors: Tensors, start: int, length: int) -> Tensors:
    return [None if each is None else each[start : start + length] for each in tensors]


def _as_rows(tensors: Tensors, axes: int, rows: int) -> Tensors:
    return [None if each is None else each.reshape(rows, *each.shape[axes:]) for each in tensors]


def _kept_rows(batch: ElementBatch, kept: Array, size: int) -> Iterator[tuple[Batch, int]]:
    """The rows at these positions: long runs as views, and the others copied a few at a time."""
    step = math.ceil(MAX_COPY * size / sum(array.size for array in batch if array is not None))
    start = 0
    while start < len(kept):
        index: Array | slice
        rows = index = kept[start : start + step]
        if rows[-1] - rows[0] < len(rows):  # no gap, so go on to the end of the run
            end = bisect_right(range(len(kept)), rows[0] - start, start, key=lambda at: kept[at] - at)
            rows, index = kept[start:end], slice(rows[0], kept[end - 1] + 1)
        part = batch.holding([None if array is None else _take(array, index) for array in batch])
        part.kept = rows
        yield part, len(rows)
        start += len(rows)


def _take(array: Array, index: Array | slice) -> Array:
    has_classes_far_apart = array.ndim == 2 and array.strides[0] < array.strides[1]  # as in images
    if isinstance(index, slice) or not has_classes_far_apart or array.dtype.kind != "f":
        return array[index]
    return array.T.take(index, 1, scratch((array.shape[1], len(index)), array.dtype), "clip").T
