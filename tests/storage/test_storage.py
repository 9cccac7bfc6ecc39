"""Saving and loading give back the same aggregator."""

import enum
import errno
import io
import os
import pickle
import stat
import subprocess
import sys
import threading
from collections import Counter, namedtuple
from datetime import timedelta

import numpy as np
import pytest
from saved_states import FIXTURES, KINDS, feed, filled, pack, rows_for, unpack

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same


class Within(ag.RowMean):
    tolerance: float = 1.0

    def per_row(self, y_true, y_pred):
        return abs(y_true - y_pred) <= self.tolerance


class Costs(ag.RowMean):
    matrix: np.ndarray
    names: list

    def per_row(self, y_true, y_pred):
        return self.matrix[y_true.astype(int), y_pred.astype(int)]


def exactly(value):
    """Text that differs if any type, order or digit does."""
    with np.printoptions(floatmode="unique", threshold=10**6):
        return repr(value)


@pytest.mark.parametrize("example", [*map(tuple, REGISTRY), *KINDS.values()], ids=str)
def test_a_loaded_aggregator_is_the_same_and_carries_on(example):
    template, data = example
    original = filled(template, data)
    loaded = ag.from_bytes(original.to_bytes())
    assert (type(loaded), repr(loaded)) == (type(original), repr(original))
    assert exactly(loaded.compute()) == exactly(original.compute())
    for agg in original, loaded:
        feed(agg, rows_for(data, seed=2))
    assert_same(loaded.compute(), original.compute())
    assert loaded.rows == original.rows


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_aggregator_loads(kind):
    template, data = KINDS[kind]
    loaded = ag.from_bytes(template.to_bytes())
    assert exactly(loaded.compute()) == exactly(template.compute())
    for agg in loaded, (original := template.fresh()):
        feed(agg, rows_for(data))
    assert_same(loaded.compute(), original.compute())


@pytest.mark.parametrize(
    "keys",
    [[True, False], [2**63 + 1, 3], ["é\0", "$array"], [7, None]],
    ids=str,
)
def test_keys_keep_their_types(keys):
    agg = ag.GroupBy(ag.MAE(), by="key")
    agg.update([1, 2], [2, 5], key=keys)
    assert exactly(ag.from_bytes(agg.to_bytes()).compute()) == exactly(agg.compute())


def test_waiting_and_skipped_rows_and_options_are_saved():
    agg = ag.MAE(columns={"y_true": "label", "y_pred": "guess"}, nan_policy="omit")
    for guess in 2.0, None, 4.0, 6.0:
        agg.update({"label": 1.0, "guess": guess})
    loaded = ag.from_bytes(agg.to_bytes())
    assert (loaded.rows, loaded.skipped, loaded.compute(), loaded.options()) == (3, 1, 3.0, agg.options())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_scores_take_their_own_width(dtype, tmp_path):
    rng, rows = np.random.default_rng(0), 700_000
    agg = ag.AUC()
    agg.update(rng.integers(2, size=rows), rng.random(rows).astype(dtype))
    agg.save(tmp_path / "auc.npz")
    assert (tmp_path / "auc.npz").stat().st_size < rows * np.dtype(dtype).itemsize + 2000
    assert ag.load(tmp_path / "auc.npz").compute() == agg.compute()


@pytest.mark.parametrize(
    "metadata",
    [
        None,
        "0-0",
        10**40,
        [-0.0, 0.1, np.nan, -np.inf],
        {0: 5, (1, "é\ud800"): ()},
        {"$tuple": [True], "a": {}},
    ],
    ids=ascii,
)
def test_metadata_comes_back_as_it_was(tmp_path, metadata):
    path = tmp_path / "state.npz"
    ag.MAE().save(path, metadata)
    assert repr(ag.load_with_metadata(path)[1]) == repr(metadata)


def test_numpy_scalars_in_metadata_become_python_ones(tmp_path):
    ag.MAE().save(tmp_path / "s", {np.int32(1): np.int64(2**62 + 1), "wait": timedelta(1)})
    assert repr(ag.load_with_metadata(tmp_path / "s")[1]) == repr({1: 2**62 + 1, "wait": timedelta(1)})


def test_a_users_class_loads_even_from_a_renamed_module():
    agg = filled(ag.GroupBy(Within(tolerance=0.5), by="shop"), "regression")
    header, arrays = unpack(agg.to_bytes())
    assert ag.from_bytes(pack(header, arrays)).compute() == agg.compute()
    header, arrays = unpack(Within(2.0).to_bytes())
    header["aggregator"]["$object"][0] = "__main__"
    assert repr(ag.from_bytes(pack(header, arrays))) == "Within(tolerance=2.0)"


def test_a_users_options_keep_their_types():
    agg = Costs(np.array([[0, 1], [5, np.inf]], np.float32), ["ham", "spam"])
    agg.update([0, 1], [1, 0])
    loaded = ag.from_bytes(agg.to_bytes())
    assert (exactly(loaded.options()), loaded.compute()) == (exactly(agg.options()), 3)


def test_a_new_process_loads_and_saves_even_while_it_exits(tmp_path):
    path, agg = tmp_path / "state.npz", ag.Collection({"auc": ag.AUC()})
    agg.update(np.arange(400_000) % 2, np.arange(400_000.0))  # enough to be read in several chunks
    agg.save(path)
    program = "import atexit, sys, aggregators as ag; path = sys.argv[1]\n"
    program += "atexit.register(lambda: ag.load(path).save(path, metadata='again'))"
    subprocess.run([sys.executable, "-c", program, path], check=True, cwd=FIXTURES.parents[2])
    loaded, metadata = ag.load_with_metadata(path)
    assert (loaded.compute(), metadata) == (agg.compute(), "again")


def test_the_latest_definition_of_a_class_loads():
    def define():
        class Edited(Within): ...

        return Edited

    first = define()
    data = first().to_bytes()
    assert type(ag.from_bytes(data)) is first
    second = define()
    assert type(ag.from_bytes(data)) is second


def test_what_would_not_load_is_refused_at_saving():
    agg = ag.NDCG()
    vars(agg)["k"] = -1
    with pytest.raises(TypeError, match="would not load"):
        agg.to_bytes()


def test_a_function_is_refused_with_the_remedy_but_pickles():
    agg = filled(ag.Collection({"gap": ag.MeanLoss(np.subtract)}), "regression")
    with pytest.raises(TypeError, match=r"MeanLoss's loss.*function.*subclass"):
        agg.to_bytes()
    assert pickle.loads(pickle.dumps(agg)).compute() == agg.compute()


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path, agg = tmp_path / "state.npz", filled(*KINDS["sums"])
    agg.save(path, "old")
    endless = []
    endless.append(endless)
    with pytest.raises(TypeError, match="metadata: it holds a set"):
        agg.save(path, {1})
    with pytest.raises(ValueError, match="nested too deeply"):
        agg.save(path, endless)

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        agg.save(path, "new")
    assert ag.load_with_metadata(path)[1] == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_the_file_is_synced_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "state.npz", []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists()))
    )
    ag.MAE().save(path)
    assert synced == [(False, False), (True, True)]


def test_saving_keeps_permissions_and_links(tmp_path):
    path, link = tmp_path / "state.npz", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    ag.MAE().save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_bytes() == ag.MAE().to_bytes()


def test_a_missing_directory_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.state\.npz"):
        ag.MAE().save(tmp_path / "nowhere" / "state.npz")


class Side(enum.IntEnum):
    OVER = 1


class Sided(ag.RowMean):
    side: object = None

    def per_row(self, y_true, y_pred):
        return y_pred - y_true if self.side is Side.OVER else y_true - y_pred


@pytest.mark.parametrize("side", [Side.OVER, [{Side.OVER: 1}], namedtuple("Pair", "a b")(1, 2), Counter(a=1)])
def test_an_option_that_would_load_as_another_type_is_refused(side):
    for agg in Sided(side=side), ag.GroupBy(ag.Collection({"sided": Sided(side=side)}), "key"):
        with pytest.raises(TypeError, match=r"can't save Sided's side: its \w+ would load as"):
            agg.to_bytes()


def test_numpy_scalars_and_the_librarys_own_labels_load_as_plain_values():
    assert ag.from_bytes(Sided(side=np.float32(0.5)).to_bytes()).side == 0.5
    assert ag.from_bytes(ag.F1(pos_label=Side.OVER).to_bytes()).pos_label == 1


def test_mixing_up_paths_and_bytes_names_the_right_call(tmp_path):
    for wrong in None, "state.npz", tmp_path:
        with pytest.raises(TypeError, match="for a file, use load"):
            ag.from_bytes(wrong)
    with pytest.raises(TypeError, match="use from_bytes"):
        ag.load(ag.MAE().to_bytes())
    with pytest.raises(TypeError, match="use to_bytes"):
        ag.MAE().save(io.BytesIO())
    with pytest.raises(IsADirectoryError) as caught:
        ag.MAE().save(tmp_path)
    assert caught.value.filename == str(tmp_path)


def test_a_folder_that_cannot_be_synced_does_not_fail_the_save(tmp_path, monkeypatch):
    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", sync)
    filled(ag.MAE(), "regression").save(tmp_path / "state")
    assert ag.load(tmp_path / "state").rows == 120


def test_a_named_pipe_is_written_to_and_read_from(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    agg = filled(ag.AUC(), "binary")
    threading.Thread(target=agg.save, args=[pipe], daemon=True).start()
    assert (ag.load(pipe).compute(), pipe.is_fifo()) == (agg.compute(), True)


def test_a_state_can_be_saved_to_the_null_device():
    ag.MAE().save(os.devnull)
    assert not os.path.isfile(os.devnull)
