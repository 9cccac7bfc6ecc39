"""Bad saved data raises a ValueError that says what is wrong, and runs no code."""

import contextlib
import copy
import io
import os
import pickle
import random
import struct
import sys
import zipfile

import numpy as np
import pytest
from saved_states import KINDS, feed, filled, pack, rows_for, unpack

from aggregators.storage import from_bytes
from aggregators.storage.tree import Decoder, Encoder

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "25"))


@pytest.fixture(scope="module")
def good():
    return filled(*KINDS["exact-scores"]).to_bytes()


def test_every_truncation_is_named():
    data = filled(*KINDS["sums"]).to_bytes()
    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            from_bytes(data[:length])


def test_a_changed_byte_is_refused_or_harmless():
    data = filled(*KINDS["sums"]).to_bytes()
    for position in range(len(data)):
        changed = bytearray(data)
        changed[position] ^= 1 << position % 8
        try:
            loaded = from_bytes(changed)
        except ValueError as error:
            assert "saved" in str(error)  # noqa: PT017
        else:
            assert loaded.to_bytes() == data  # the byte was one that zip archives don't need, such as a date


def test_a_changed_score_fails_the_checksum(good):
    position = good.index(unpack(good)[1]["float64"].tobytes())
    with pytest.raises(ValueError, match=r"damaged: the checksum of float64\.npy"):
        from_bytes(good[:position] + b"\xff" + good[position + 1 :])


def test_foreign_data_is_named():
    np.savez(other_npz := io.BytesIO(), a=np.arange(3))
    others = b"y_true,y_pred\n", pickle.dumps(KINDS["sums"]), other_npz.getvalue(), pack([], {}), pack({}, {})
    for data in others:
        with pytest.raises(ValueError, match="not a saved aggregator"):
            from_bytes(data)


def nested(levels):
    return [nested(levels - 1)] if levels else []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "newer format version 3"),
        ({"version": "1"}, "no format version"),
        ({"metadata": nested(200)}, "nested too deeply"),
        ({"metadata": {"$array": ["float64", 10**12]}}, "falsely sized"),
        ({"metadata": {"$array": ["float64", -1]}}, "falsely sized"),
        ({"metadata": {"$array": ["object", 1]}}, "damaged"),
        ({"metadata": {"$eval": "1"}}, "malformed"),
        ({"state": {"skipped": 0}}, "falsely sized"),
        ({"aggregator": {"$object": ["aggregators", "Exact", {}]}}, "no aggregator"),
        ({"aggregator": {"$object": ["aggregators", "AUC", {"colour": 1}]}}, "refuses its saved options"),
        ({"aggregator": {"$object": ["aggregators", "Future", {}]}}, "upgrade"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_false_header_is_named(good, change, message):
    header, arrays = unpack(good)
    with pytest.raises(ValueError, match=message):
        from_bytes(pack(header | change, arrays))


def test_nesting_past_the_json_parser_is_named():
    with pytest.raises(ValueError, match="nested too deeply"):
        from_bytes(pack(b"[" * 100_000, {}))


def test_false_sizes_are_refused_before_allocating(good):
    header, arrays = unpack(good)
    layout = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(boast := io.BytesIO(), layout)
    with pytest.raises(ValueError, match="falsely sized"):
        from_bytes(pack(header, arrays | {"float64": boast.getvalue()}))

    data = bytearray(pack(header, arrays))
    struct.pack_into("<II", data, data.index(b"PK\x01\x02") + 20, 2**32 - 2, 2**32 - 2)
    with pytest.raises(ValueError, match="falsely sized"):
        from_bytes(data)
    with pytest.raises(ValueError, match="compressed"):
        from_bytes(pack(header, arrays, zipfile.ZIP_DEFLATED))


def test_loading_imports_nothing_and_unpickles_nothing(good, tmp_path, monkeypatch):
    (tmp_path / "unimported.py").write_text("class Metric: ...")
    monkeypatch.syspath_prepend(tmp_path)
    header, arrays = unpack(good)
    for name in ["unimported", "Metric"], ["builtins", "dict"]:
        with pytest.raises(ValueError, match="not defined; import it"):
            from_bytes(pack(header | {"aggregator": {"$object": [*name, {}]}}, arrays))
    assert "unimported" not in sys.modules
    with pytest.raises(ValueError, match="not a flat array of float64"):
        from_bytes(pack(header, arrays | {"float64": np.array([{}])}))


ODD_VALUES = [None, True, False, -1, 0, 1, 2, 3, 10**9, 2**63 - 1, 10**30, 0.5, -1.0, 1e308, "", "x", [], {}]
ODD_VALUES += [np.nan, np.inf, (), [None], [[1]]]
ODD_NUMBERS = {"f": [np.nan, np.inf, -np.inf, -1, 0, 0.5, 1e30], "i": [-1, 0, 1, 2, 7, 10**9, 2**63 - 1]}


def places(node):
    """Each (container, key) within a JSON tree."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def odd_array(array, rng):
    flat = array.flatten()
    if flat.size and rng.random() < 0.5:
        odd = np.array(rng.choice(ODD_NUMBERS.get(array.dtype.kind, [0, 1])))
        flat[rng.choice([0, -1, rng.randrange(flat.size), slice(None)])] = odd.astype(array.dtype)
        return flat.reshape(array.shape)
    rows = np.atleast_1d(array)
    return rng.choice(
        [rows[1:], rows[:0], rows[::-1], rows.repeat(2, 0), rows[..., :1], rows[None], rows > 0]
    )


def change_one_place(tree, rng):
    everywhere = list(places(tree))
    node, key = rng.choice(everywhere)
    before, action = node[key], rng.random()
    if isinstance(before, np.ndarray) and action < 0.9:
        node[key] = odd_array(before, rng)
    elif action < 0.15:
        return f"{key}: deleted {node.pop(key)!r:.60}"
    elif action < 0.4:
        other, other_key = rng.choice(everywhere)
        node[key] = copy.deepcopy(other[other_key])
    else:
        node[key] = rng.choice(ODD_VALUES)
    return f"{key}: {node[key]!r:.60}, from {before!r:.60}"


def mutate(header, arrays, rng):
    """Change one thing in the header, or in the state with the sizes kept true, and describe it."""
    if rng.random() < 0.25:
        return change_one_place(header, rng)
    state, encoder = Decoder(arrays).decode(header["state"]), Encoder()
    change = change_one_place(state, rng)
    header["state"] = encoder.encode(state, "the state")
    arrays.clear()
    arrays.update({name: np.concatenate(parts, axis=None) for name, parts in encoder.arrays.items()})
    return change


@pytest.mark.parametrize("kind", KINDS)
def test_fuzzed_data_with_valid_checksums_is_refused_or_works(kind):
    data, more = filled(*KINDS[kind]).to_bytes(), rows_for(KINDS[kind][1], seed=2)
    rng, refused = random.Random(kind), 0
    for _ in range(ROUNDS):
        header, arrays = unpack(data)
        change = mutate(header, arrays, rng)
        try:
            loaded = from_bytes(pack(header, arrays))
        except ValueError:
            refused += 1
            continue
        try:
            loaded.compute()
            loaded.copy().compute()
            with contextlib.suppress(ValueError, TypeError):  # other options may refuse these rows
                feed(loaded, more)
            loaded.compute()
        except Exception as error:
            error.add_note(f"after the change {change}")
            raise
    assert refused


def test_states_joined_end_to_end_do_not_pass_for_one(good):
    for joined in good + good, good + good[:100], good[:100] + good, good + b"\n":
        with pytest.raises(ValueError, match="damaged: other data comes before or after it"):
            from_bytes(joined)
