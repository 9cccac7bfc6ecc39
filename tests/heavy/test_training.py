"""The recipes and the table of docs/training.md, against the real packages."""

import os
import re
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from engine_cases import documented_code
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score, cross_validate
from threadpoolctl import threadpool_limits
from torch.utils.data import DataLoader, TensorDataset

import aggregators as ag

FEATURES, LABELS = make_classification(600, 6, flip_y=0.2, random_state=0)


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def recipe(heading, **names):
    exec(documented_code("training.md", heading), names)
    return names


def fit_with_lightning(rank, ranks):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    if ranks > 1:  # Lightning's own rendezvous would listen on every interface, so the ranks meet in a file
        os.environ.update(LOCAL_RANK=str(rank), MASTER_PORT="0")
        meeting = Path("rendezvous").absolute().as_uri()
        dist.init_process_group("gloo", meeting, timedelta(seconds=120), ranks, rank)
    torch.manual_seed(0)
    features, labels = torch.tensor(FEATURES).float(), torch.tensor(LABELS)
    val_data = TensorDataset(features[:21], labels[:21])  # on two ranks, one has a batch more
    network = torch.nn.Sequential(torch.nn.BatchNorm1d(6), torch.nn.Linear(6, 2))
    classifier = recipe("Lightning")["Classifier"]
    module, saving = classifier(network, val_data), ModelCheckpoint(".", monitor="val/auc", mode="max")
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=ranks,
        strategy="ddp" if ranks > 1 else "auto",
        max_epochs=2,
        logger=False,
        callbacks=[saving],
        enable_progress_bar=False,
    )
    trainer.fit(module, DataLoader(TensorDataset(features[100:], labels[100:]), 50))

    def expected():
        scores = network.eval()(features[:21]).softmax(1)[:, 1].detach()
        return metrics.roc_auc_score(LABELS[:21], scores), metrics.log_loss(LABELS[:21], scores)

    logged = [trainer.callback_metrics[name].item() for name in ("val/auc", "val/log_loss")]
    assert logged == pytest.approx(expected(), rel=1e-5)
    loaded = classifier.load_from_checkpoint(
        saving.best_model_path, weights_only=True, network=network, val_data=val_data
    )
    assert (loaded.total.rows, loaded.report.rows) == (21, 0)
    assert [loaded.total.compute()[name] for name in ("auc", "log_loss")] == pytest.approx(
        expected(), rel=1e-5
    )
    if ranks > 1:
        dist.destroy_process_group()


def test_lightning_on_two_ranks():
    torch.multiprocessing.spawn(fit_with_lightning, (2,), 2)


def test_lightning_in_one_process():
    fit_with_lightning(0, 1)


class Regressor(torch.nn.Linear):
    def forward(self, features, labels):
        predictions = super().forward(features)
        return {"loss": (predictions[:, 0] - labels).abs().mean(), "logits": predictions}


def test_the_trainer_keeps_its_own_loss():
    model, features, labels = Regressor(5, 1), torch.randn(21, 5), 3 * torch.randn(21)
    val_data = torch.utils.data.StackDataset(features=features, labels=labels)
    names = recipe("Hugging Face Trainer", model=model, val_data=val_data)
    predictions = model(features, labels)["logits"].detach()
    for results in names["results"], names["trainer"].evaluate():
        assert results["eval_loss"] == pytest.approx(
            metrics.mean_absolute_error(labels, predictions), rel=1e-5
        )
        squared = metrics.mean_squared_error(labels, predictions)
        assert results["eval_metrics/loss"] == pytest.approx(squared, rel=1e-5)


def test_perplexity_in_the_trainer():
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    sizes = {"n_layer": 1, "n_head": 1, "n_embd": 8, "vocab_size": 30, "initializer_range": 0.5}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    tokens = torch.randint(30, (21, 12))
    labels = tokens.masked_fill(torch.arange(12) > torch.randint(1, 12, (21, 1)), -100)
    results = Trainer(
        model,
        TrainingArguments("checkpoints", batch_eval_metrics=True, report_to="none"),
        eval_dataset=torch.utils.data.StackDataset(input_ids=tokens, labels=labels),
        compute_metrics=recipe("Language models", ag=ag)["compute_metrics"],
    ).evaluate()
    assert results["eval_perplexity"] == pytest.approx(
        model(tokens, labels=labels).loss.exp().item(), rel=1e-5
    )


def test_cross_validate():
    model = LogisticRegression()
    results = recipe("scikit-learn", model=model, features=FEATURES, labels=LABELS)["results"]
    expected = cross_validate(model, FEATURES, LABELS, scoring=["roc_auc", "neg_log_loss", "f1"])
    assert results["test_auc"] == pytest.approx(expected["test_roc_auc"])
    assert results["test_log_loss"] == pytest.approx(-expected["test_neg_log_loss"])
    assert results["test_f1"] == pytest.approx(expected["test_f1"])


def test_one_metric_as_a_scorer():
    model, names = LogisticRegression(), recipe("One metric as a scorer", ag=ag)
    folds = [(np.arange(400), np.arange(400, 600))]
    [score] = cross_val_score(model, FEATURES, LABELS, scoring=names["scorer"], cv=folds)
    scores = model.fit(FEATURES[:400], LABELS[:400]).predict_proba(FEATURES[400:])[:, 1]
    gaps = np.bincount((scores * 10).astype(int), LABELS[400:] - scores)
    assert (score, names["metric"].rows) == (pytest.approx(-abs(gaps).sum() / 200), 0)


def test_lightgbm_stops_at_the_best_round():
    import lightgbm

    weights = np.random.default_rng(0).integers(1, 4, 200)
    train_data = lightgbm.Dataset(FEATURES[:400], LABELS[:400])
    val_data = train_data.create_valid(FEATURES[400:], LABELS[400:], weight=weights)
    with threadpool_limits(1):  # OpenMP's threads crawl while other tests use the cores
        booster = recipe("LightGBM", train_data=train_data, val_data=val_data)["booster"]

    def recall_after(rounds):
        scores = booster.predict(FEATURES[400:], num_iteration=rounds, num_threads=1)
        precision, recall, _ = metrics.precision_recall_curve(LABELS[400:], scores, sample_weight=weights)
        return recall[precision >= 0.8].max()

    best = max(map(recall_after, range(1, booster.best_iteration + 1)))
    assert booster.best_score["valid_0"]["recall_at_precision"] == pytest.approx(best)
    assert best > recall_after(1)


PAGE = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
TABLE = re.findall(r"^\| `(.*)` \| `(.*)` \|$", PAGE, re.MULTILINE)
assert len(TABLE) > 30


def predictions_and_targets(name):
    scores, logits = torch.rand(600), torch.randn(600, 4)
    if name.startswith(("Binary", "Retrieval")):
        return scores, (torch.rand(600) < scores / 3).long()
    if name.startswith("Multiclass"):
        return logits.softmax(1), (logits + torch.randn(600, 4) + torch.arange(4)).argmax(1)
    if name.startswith("Perplexity"):
        return logits.reshape(20, 30, 4), torch.randint(4, (20, 30)).masked_fill(
            torch.rand(20, 30) < 0.2, -100
        )
    return (scores,) if "Metric" in name else (scores, scores + torch.rand(600))


@pytest.mark.parametrize(("theirs", "ours"), TABLE)
def test_the_table_of_torchmetrics_names(theirs, ours):
    import torchmetrics
    from torchmetrics import classification, retrieval, text

    their_metric = eval(theirs, vars(torchmetrics) | vars(classification) | vars(retrieval) | vars(text))
    our_metric = eval(ours, {name: getattr(ag, name) for name in ag.__all__})
    batch, ids = predictions_and_targets(theirs), torch.arange(600) // 30
    their_metric.update(*batch, **{"indexes": ids} if "Retrieval" in theirs else {})
    our_metric.update(*reversed(batch), **{"query": ids} if "Retrieval" in theirs else {})
    np.testing.assert_allclose(our_metric.compute(), their_metric.compute(), rtol=1e-5)
