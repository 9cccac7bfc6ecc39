"""Write examples/predictions.csv: out-of-fold predictions of two models on the diabetes study.

The data are the 442 patients of Bradley Efron, Trevor Hastie, Iain Johnstone and Robert Tibshirani (2004),
"Least Angle Regression", Annals of Statistics, as shipped in scikit-learn's `load_diabetes`.

label      1 if the disease had progressed more than the median one year later
score      probability from a logistic regression on all ten measurements
baseline   probability from a logistic regression on body mass index alone
segment    the patient's age band
"""

import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

AGE_BANDS = np.array(["under 40", "40 to 49", "50 to 59", "60 and over"])


def out_of_fold(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    model = make_pipeline(StandardScaler(), LogisticRegression())
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, features, labels, cv=folds, method="predict_proba")[:, 1].round(6)


def main() -> None:
    study = load_diabetes(scaled=False)
    age, bmi = (study.data[:, study.feature_names.index(name)] for name in ("age", "bmi"))
    labels = (study.target > np.median(study.target)).astype(int)
    columns = {
        "label": labels,
        "score": out_of_fold(study.data, labels),
        "baseline": out_of_fold(bmi[:, None], labels),
        "segment": AGE_BANDS[np.digitize(age, [40, 50, 60])],
    }
    with Path(__file__).with_name("predictions.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*columns.values(), strict=True))


if __name__ == "__main__":
    main()
