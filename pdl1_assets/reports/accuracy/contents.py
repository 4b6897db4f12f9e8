"""The data of an accuracy report."""

from dataclasses import dataclass
from datetime import datetime

from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.experiments import (
    Artefacts,
    ExperimentPlan,
    HeldOutPrediction,
    ModelEvaluation,
    Subset,
)
from pdl1_assets.domain.models import Model


@dataclass(frozen=True)
class ClusterSample:
    cluster: int
    fraction_in_positive: float
    fraction_in_negative: float
    tiles: list[RgbArray]


@dataclass(frozen=True)
class AccuracyReport:
    plan: ExperimentPlan
    assay: Assay
    issued_at: datetime
    results: list[ModelEvaluation]
    predictions: list[HeldOutPrediction]
    models: dict[str, Model]
    histograms: dict[Artefacts, FloatArray]
    """A row for each of the plan's slides."""
    cluster_samples: list[ClusterSample]

    @property
    def tables(self) -> dict[tuple[Artefacts, Subset], list[ModelEvaluation]]:
        tables: dict[tuple[Artefacts, Subset], list[ModelEvaluation]] = {}
        for result in self.results:
            tables.setdefault((result.artefacts, result.test_set), []).append(result)
        return tables
