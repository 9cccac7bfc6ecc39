"""Watch a fraud model by country and local day. Its only labels are chargebacks, which come days late."""

import tempfile
from pathlib import Path

import numpy as np

import aggregators as ag


def payments(day, rows=7_500):
    """A day of made-up payments. From day 12 on, the model hardly notices fraud in Brazil."""
    random = np.random.default_rng(day)
    country, fraud = random.choice(["BR", "DE", "US"], rows), random.random(rows) < 0.03
    score = random.normal(fraud * np.where((country == "BR") & (day >= 12), 0.35, 2))
    time = np.datetime64("2025-03-20") + (day * 86_400 + np.arange(rows) * 86_400 // rows).astype("m8[s]")
    return {"id": day * rows + np.arange(rows), "y_pred": score, "country": country, "time": time}, fraud


def chargebacks(day):
    """The ids of the frauds reported on this day, each 1 to 5 days after its payment."""
    for delay in range(1, min(day, 5) + 1):
        batch, fraud = payments(day - delay)
        yield from batch["id"][fraud & (batch["id"] % 5 + 1 == delay)]


def watch(path, baseline, until):
    """Go on from the saved state, if there is one. A payment with no chargeback in a week was fine."""
    daily = ag.Windowed(ag.GroupBy(ag.AUC(), "country"), "1d", tz="Europe/Berlin", lateness="1h")
    new = ag.LabelJoin(daily, on="id", expire_after="7d", default_label=0)
    monitor, first_day = ag.load_with_metadata(path) if path.exists() else (new, 0)
    for day in range(first_day, until):
        monitor.update_predictions(payments(day)[0])
        monitor.update_labels(1, id=list(chargebacks(day)))
        if (closed := monitor.joined.pop_closed()).rows:  # days that are final, and now freed
            lines = ag.diff(baseline, closed)
            for at in np.flatnonzero(lines["worse"]):
                start, country, auc = (lines[name][at] for name in ("window", "country", "after"))
                print(f"{start:%d %b}: {country} fell to AUC {auc:.2f}")
        monitor.save(path, metadata=day + 1)
    print(f"stopped before day {until}:", monitor.status())


baseline, (test_set, labels) = ag.GroupBy(ag.AUC(), "country"), payments(0, rows=100_000)
baseline.update(test_set | {"y_true": labels})
with tempfile.TemporaryDirectory() as folder:
    watch(Path(folder, "monitor.state"), baseline, until=15)
    watch(Path(folder, "monitor.state"), baseline, until=23)  # after a restart
