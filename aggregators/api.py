"""Every public name but those of saved state. The package hands them out on first use."""

from aggregators.base import Aggregator
from aggregators.common import InputError
from aggregators.compose.collection import Collection
from aggregators.compose.groupby import GroupBy
from aggregators.metrics.anomaly import (
    DetectionRateAtFPR,
    DetectionRateAtK,
    DetectionRateAtNumAnomalies,
    NumAnomalies,
    ThresholdAtFPR,
    ThresholdAtK,
    ThresholdAtNumAnomalies,
)
from aggregators.metrics.base import RowMean
from aggregators.metrics.clustering import NMI, AvgMinScore
from aggregators.metrics.labels import (
    F1,
    Accuracy,
    BalancedAccuracy,
    ConfusionMatrix,
    FBeta,
    NegativePrecision,
    NegativeRecall,
    Precision,
    Recall,
)
from aggregators.metrics.probabilities import Entropy, LogLoss, LogLossReduction, TopKAccuracy
from aggregators.metrics.ranking import DCG, NDCG
from aggregators.metrics.regression import MAE, MSE, R2, RMSE, RMSLE, MeanLoss
from aggregators.metrics.scores import AUC, AUPRC, AveragePrecision, PRCurve, ROCCurve
from aggregators.reports import Report, report
from aggregators.states.reservoir import Reservoir
from aggregators.states.sketch import Sketch
from aggregators.states.stores import Exact

__all__ = [
    "AUC",
    "AUPRC",
    "DCG",
    "F1",
    "MAE",
    "MSE",
    "NDCG",
    "NMI",
    "R2",
    "RMSE",
    "RMSLE",
    "Accuracy",
    "Aggregator",
    "AveragePrecision",
    "AvgMinScore",
    "BalancedAccuracy",
    "Collection",
    "ConfusionMatrix",
    "DetectionRateAtFPR",
    "DetectionRateAtK",
    "DetectionRateAtNumAnomalies",
    "Entropy",
    "Exact",
    "FBeta",
    "GroupBy",
    "InputError",
    "LogLoss",
    "LogLossReduction",
    "MeanLoss",
    "NegativePrecision",
    "NegativeRecall",
    "NumAnomalies",
    "PRCurve",
    "Precision",
    "ROCCurve",
    "Recall",
    "Report",
    "Reservoir",
    "RowMean",
    "Sketch",
    "ThresholdAtFPR",
    "ThresholdAtK",
    "ThresholdAtNumAnomalies",
    "TopKAccuracy",
    "report",
]
