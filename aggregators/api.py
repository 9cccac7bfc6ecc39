"""Every public name but those of saved state. The package hands them out on first use."""

from aggregators.base import Aggregator
from aggregators.common import InputError
from aggregators.compose.bootstrap import Bootstrap
from aggregators.compose.collection import Collection
from aggregators.compose.compare import Compare
from aggregators.compose.groupby import GroupBy
from aggregators.compose.label_join import LabelJoin
from aggregators.compose.windowed import Windowed
from aggregators.metrics.anomaly import (
    DetectionRateAtFPR,
    DetectionRateAtK,
    DetectionRateAtNumAnomalies,
    NumAnomalies,
    ThresholdAtFPR,
    ThresholdAtK,
    ThresholdAtNumAnomalies,
)
from aggregators.metrics.association import MCC, CohenKappa, NegativeLikelihoodRatio, PositiveLikelihoodRatio
from aggregators.metrics.base import RowMean
from aggregators.metrics.calibration import CalibrationCurve, CalibrationError
from aggregators.metrics.clustering import NMI, AvgMinScore
from aggregators.metrics.deviances import (
    D2AbsoluteError,
    D2Pinball,
    D2Tweedie,
    GammaDeviance,
    PoissonDeviance,
    TweedieDeviance,
)
from aggregators.metrics.errors import MAPE, SMAPE, WAPE, Bias, ErrorQuantile, MaxError, MedianAE, PinballLoss
from aggregators.metrics.labels import (
    F1,
    Accuracy,
    BalancedAccuracy,
    ConfusionMatrix,
    FBeta,
    HammingLoss,
    Jaccard,
    NegativePrecision,
    NegativeRecall,
    Precision,
    Recall,
    Support,
    ZeroOneLoss,
)
from aggregators.metrics.losses import BrierScore, D2Brier, HingeLoss
from aggregators.metrics.probabilities import D2LogLoss, Entropy, LogLoss, LogLossReduction, TopKAccuracy
from aggregators.metrics.ranking import DCG, NDCG
from aggregators.metrics.regression import (
    MAE,
    MSE,
    MSLE,
    R2,
    RMSE,
    RMSLE,
    ExplainedVariance,
    MeanLoss,
    PearsonCorrelation,
)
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
    "MAPE",
    "MCC",
    "MSE",
    "MSLE",
    "NDCG",
    "NMI",
    "R2",
    "RMSE",
    "RMSLE",
    "SMAPE",
    "WAPE",
    "Accuracy",
    "Aggregator",
    "AveragePrecision",
    "AvgMinScore",
    "BalancedAccuracy",
    "Bias",
    "Bootstrap",
    "BrierScore",
    "CalibrationCurve",
    "CalibrationError",
    "CohenKappa",
    "Collection",
    "Compare",
    "ConfusionMatrix",
    "D2AbsoluteError",
    "D2Brier",
    "D2LogLoss",
    "D2Pinball",
    "D2Tweedie",
    "DetectionRateAtFPR",
    "DetectionRateAtK",
    "DetectionRateAtNumAnomalies",
    "Entropy",
    "ErrorQuantile",
    "Exact",
    "ExplainedVariance",
    "FBeta",
    "GammaDeviance",
    "GroupBy",
    "HammingLoss",
    "HingeLoss",
    "InputError",
    "Jaccard",
    "LabelJoin",
    "LogLoss",
    "LogLossReduction",
    "MaxError",
    "MeanLoss",
    "MedianAE",
    "NegativeLikelihoodRatio",
    "NegativePrecision",
    "NegativeRecall",
    "NumAnomalies",
    "PRCurve",
    "PearsonCorrelation",
    "PinballLoss",
    "PoissonDeviance",
    "PositiveLikelihoodRatio",
    "Precision",
    "ROCCurve",
    "Recall",
    "Report",
    "Reservoir",
    "RowMean",
    "Sketch",
    "Support",
    "ThresholdAtFPR",
    "ThresholdAtK",
    "ThresholdAtNumAnomalies",
    "TopKAccuracy",
    "TweedieDeviance",
    "Windowed",
    "ZeroOneLoss",
    "report",
]
