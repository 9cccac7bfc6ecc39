"""Streaming, mergeable evaluation metrics for machine learning."""

import importlib
from typing import TYPE_CHECKING, Any

# A name's module is imported when the name is first used, so that a program pays only for its own metrics.
_NAMES = {
    "base": "Aggregator",
    "common": "InputError",
    "compose.bootstrap": "Bootstrap",
    "compose.collection": "Collection",
    "compose.compare": "Compare",
    "compose.decayed": "Decayed",
    "compose.groupby": "GroupBy",
    "compose.label_join": "LabelJoin",
    "compose.rolling": "Rolling",
    "compose.windowed": "Windowed",
    "metrics.anomaly": (
        "DetectionRateAtFPR DetectionRateAtK DetectionRateAtNumAnomalies NumAnomalies ThresholdAtFPR "
        "ThresholdAtK ThresholdAtNumAnomalies"
    ),
    "metrics.association": "MCC CohenKappa NegativeLikelihoodRatio PositiveLikelihoodRatio",
    "metrics.base": "RowMean",
    "metrics.calibration": "CalibrationCurve CalibrationError",
    "metrics.clustering": "NMI AvgMinScore Completeness Homogeneity MutualInformation VMeasure",
    "metrics.deviances": (
        "D2AbsoluteError D2Pinball D2Tweedie GammaDeviance PoissonDeviance TweedieDeviance"
    ),
    "metrics.errors": "MAPE SMAPE WAPE Bias ErrorQuantile MaxError MedianAE PinballLoss",
    "metrics.labels": (
        "F1 Accuracy BalancedAccuracy ConfusionMatrix FBeta HammingLoss Jaccard NegativePrecision "
        "NegativeRecall Precision Recall Support ZeroOneLoss"
    ),
    "metrics.losses": "BrierScore D2Brier HingeLoss",
    "metrics.multilabel": "CoverageError LabelRankingAveragePrecision LabelRankingLoss",
    "metrics.pair_counts": "AMI AdjustedRandIndex FowlkesMallows PairConfusionMatrix RandIndex",
    "metrics.probabilities": "D2LogLoss Entropy LogLoss LogLossReduction TopKAccuracy",
    "metrics.ranking": "DCG NDCG",
    "metrics.regression": "MAE MSE MSLE R2 RMSE RMSLE ExplainedVariance MeanLoss PearsonCorrelation",
    "metrics.retrieval": "GAUC MAP MRR HitRateAtK PrecisionAtK RecallAtK",
    "metrics.scores": "AUC AUPRC AveragePrecision",
    "metrics.separation": "CalinskiHarabasz DaviesBouldin",
    "metrics.sweeps": "ConfusionAtThresholds DETCurve MetricAtThresholds PRCurve ROCCurve",
    "metrics.thresholds": "KS BestThreshold PrecisionAtRecall RecallAtPrecision",
    "reports": "Report report",
    "states.reservoir": "Reservoir",
    "states.sketch": "Sketch",
    "states.stores": "Exact",
    "storage": "from_bytes load load_with_metadata",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if TYPE_CHECKING:
    from aggregators.api import *  # noqa: F403
    from aggregators.storage import from_bytes as from_bytes
    from aggregators.storage import load as load
    from aggregators.storage import load_with_metadata as load_with_metadata
else:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'aggregators' has no attribute {name!r}")
        return globals().setdefault(
            name, getattr(importlib.import_module(f"aggregators.{_MODULES[name]}"), name)
        )

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
