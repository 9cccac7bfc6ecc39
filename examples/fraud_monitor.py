"""Watch a fraud model by hour and country, in fixed memory, while its labels arrive two hours late."""

import numpy as np

import aggregators as ag


def payments(hour, rows=5_000):
    """Made-up predictions and labels. From noon on, the model stops noticing fraud in Brazil."""
    random = np.random.default_rng(hour)
    ids, country = hour * rows + np.arange(rows), random.choice(["BR", "DE", "US"], rows)
    fraud = random.random(rows) < 0.05
    noticed = fraud & ~((country == "BR") & (hour >= 12))
    score = 1 / (1 + np.exp(-random.normal(3 * noticed - 3)))
    time = np.datetime64("2025-03-01") + (3600 * hour + np.arange(rows) * 3600 // rows).astype("m8[s]")
    return {"id": ids, "y_pred": score, "country": country, "time": time}, {"id": ids, "y_true": fraud}


metrics = ag.report("binary", buffer=ag.Sketch())
hourly = ag.GroupBy(ag.Windowed(metrics, "1h", lateness="3h"), by="country")
monitor = ag.LabelJoin(hourly, on="id", expire_after="3h")

for hour in range(20):
    monitor.update_predictions(payments(hour)[0])
    if hour >= 2:
        monitor.update_labels(payments(hour - 2)[1])
    done = monitor.joined.pop_closed().table()  # final results, whose memory is now free
    for line, country in enumerate(done["country"]):
        auc = done["auc"][line]
        print(f"{done['window'][line]:%H:%M} {country} AUC {auc:.3f}", "ALERT" if auc < 0.8 else "ok")

print(monitor.status(), f"late: {monitor.joined.late}")
