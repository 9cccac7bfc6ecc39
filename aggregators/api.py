"""Every public name but those of saved state. The package hands them out on first use."""

from aggregators.base import Aggregator
from aggregators.common import InputError
from aggregators.compose.bootstrap import Bootstrap
from aggregators.compose.collection import Collection
from aggregators.compose.compare import Compare
from aggregators.compose.decayed import Decayed
from aggregators.compose.groupby import GroupBy
from aggregators.compose.label_join import LabelJoin
from aggregators.compose.rolling import Rolling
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
from aggregators.metrics.clustering import (
    NMI,
    AvgMinScore,
    Completeness,
    Homogeneity,
    MutualInformation,
    VMeasure,
)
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
from aggregators.metrics.multilabel import CoverageError, LabelRankingAveragePrecision, LabelRankingLoss
from aggregators.metrics.pair_counts import (
    AMI,
    AdjustedRandIndex,
    FowlkesMallows,
    PairConfusionMatrix,
    RandIndex,
)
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
from aggregators.metrics.retrieval import GAUC, MAP, MRR, HitRateAtK, PrecisionAtK, RecallAtK
from aggregators.metrics.scores import AUC, AUPRC, AveragePrecision
from aggregators.metrics.separation import CalinskiHarabasz, DaviesBouldin
from aggregators.metrics.sweeps import ConfusionAtThresholds, DETCurve, MetricAtThresholds, PRCurve, ROCCurve
from aggregators.metrics.thresholds import KS, BestThreshold, PrecisionAtRecall, RecallAtPrecision
from aggregators.reports import Report, report
from aggregators.states.reservoir import Reservoir
from aggregators.states.sketch import Sketch
from aggregators.states.stores import Exact

__all__ = [
    "AMI",
    "AUC",
    "AUPRC",
    "DCG",
    "F1",
    "GAUC",
    "KS",
    "MAE",
    "MAP",
    "MAPE",
    "MCC",
    "MRR",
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
    "AdjustedRandIndex",
    "Aggregator",
    "AveragePrecision",
    "AvgMinScore",
    "BalancedAccuracy",
    "BestThreshold",
    "Bias",
    "Bootstrap",
    "BrierScore",
    "CalibrationCurve",
    "CalibrationError",
    "CalinskiHarabasz",
    "CohenKappa",
    "Collection",
    "Compare",
    "Completeness",
    "ConfusionAtThresholds",
    "ConfusionMatrix",
    "CoverageError",
    "D2AbsoluteError",
    "D2Brier",
    "D2LogLoss",
    "D2Pinball",
    "D2Tweedie",
    "DETCurve",
    "DaviesBouldin",
    "Decayed",
    "DetectionRateAtFPR",
    "DetectionRateAtK",
    "DetectionRateAtNumAnomalies",
    "Entropy",
    "ErrorQuantile",
    "Exact",
    "ExplainedVariance",
    "FBeta",
    "FowlkesMallows",
    "GammaDeviance",
    "GroupBy",
    "HammingLoss",
    "HingeLoss",
    "HitRateAtK",
    "Homogeneity",
    "InputError",
    "Jaccard",
    "LabelJoin",
    "LabelRankingAveragePrecision",
    "LabelRankingLoss",
    "LogLoss",
    "LogLossReduction",
    "MaxError",
    "MeanLoss",
    "MedianAE",
    "MetricAtThresholds",
    "MutualInformation",
    "NegativeLikelihoodRatio",
    "NegativePrecision",
    "NegativeRecall",
    "NumAnomalies",
    "PRCurve",
    "PairConfusionMatrix",
    "PearsonCorrelation",
    "PinballLoss",
    "PoissonDeviance",
    "PositiveLikelihoodRatio",
    "Precision",
    "PrecisionAtK",
    "PrecisionAtRecall",
    "ROCCurve",
    "RandIndex",
    "Recall",
    "RecallAtK",
    "RecallAtPrecision",
    "Report",
    "Reservoir",
    "Rolling",
    "RowMean",
    "Sketch",
    "Support",
    "ThresholdAtFPR",
    "ThresholdAtK",
    "ThresholdAtNumAnomalies",
    "TopKAccuracy",
    "TweedieDeviance",
    "VMeasure",
    "Windowed",
    "ZeroOneLoss",
    "report",
]
