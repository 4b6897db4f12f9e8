"""Experiment configuration, data splits and evaluation results."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from pdl1_assets.domain.agreement import Estimate
from pdl1_assets.domain.base import ConfigSection

Design = Literal["combined", "separate"]
Artefacts = Literal["removed", "included", "detected"]
Subset = Literal["training", "combined", "internal", "external"]
"""Training, or the name of a test set."""
Encoding = Literal["autoencoder", "augmented", "pretrained"]
Features = Literal["histogram", "average", "clusters"]
Learner = Literal["baseline", "svm", "forest", "logistic"]

TEST_SETS: dict[Subset, Design] = {"combined": "combined", "internal": "separate", "external": "separate"}
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$"


class SplitConfig(ConfigSection):
    test_share: float = Field(default=0.2, gt=0, lt=1)
    external_sites: tuple[str, ...] = ()
    """Under the separate design, these sites are only tested on."""


class AutoencoderConfig(ConfigSection):
    epochs: int = Field(default=20, ge=1, le=1000)
    tiles_per_slide: Annotated[int, Field(ge=1)] | Literal["all"] = 256
    """Sampled again for each epoch. The paper uses all tiles."""
    batch_size: int = Field(default=128, ge=4, le=4096)
    learning_rate: float = Field(default=0.001, gt=0, le=1)


class ClusterConfig(ConfigSection):
    count: int = Field(default=256, ge=2, le=4096)
    outlier_percentile: float = Field(default=90, gt=0, le=100)
    tiles_per_slide: Annotated[int, Field(ge=1)] | Literal["all"] = 2048
    """For finding the centres. Radii and distributions always come from every tile."""


class TuningConfig(ConfigSection):
    folds: int = Field(default=6, ge=2)
    trees: int = Field(default=100, ge=1, le=5000)


class Configuration(NamedTuple):
    design: Design
    artefacts: Artefacts


class ModelSpec(NamedTuple):
    """One row of the paper's tables."""

    features: Features
    learner: Learner
    encoding: Encoding | None = None

    @property
    def name(self) -> str:
        if self.learner in ("baseline", "logistic"):
            return "default" if self.learner == "logistic" else "baseline"
        prefix = "" if self.encoding in (None, "autoencoder") else f"{self.encoding}_"
        return f"{prefix}{self.features}_{self.learner}"


BASELINE, DEFAULT_MODEL = ModelSpec("histogram", "baseline"), ModelSpec("histogram", "logistic")
TUNED_LEARNERS: tuple[Learner, ...] = ("svm", "forest")
HISTOGRAM_MODEL_SPECS = (
    BASELINE,
    *(ModelSpec("histogram", learner) for learner in TUNED_LEARNERS),
    DEFAULT_MODEL,
)


class Experiment(ConfigSection):
    name: str = Field(pattern=NAME_PATTERN)
    assay: str
    round: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    designs: tuple[Design, ...] = ()
    """Default: combined, and separate too where there are external sites."""
    artefacts: tuple[Artefacts, ...] = Field(default=("removed", "included"), min_length=1)
    leave_out: tuple[str, ...] = ()
    augmentation: bool = False
    pretrained_encoder: str | None = None
    split: SplitConfig = SplitConfig()
    autoencoder: AutoencoderConfig = AutoencoderConfig()
    clusters: ClusterConfig = ClusterConfig()
    tuning: TuningConfig = TuningConfig()

    @model_validator(mode="after")
    def _validate_external_sites(self) -> Self:
        if "separate" in self.designs and not self.split.external_sites:
            raise ValueError("the separate design needs `external_sites` under [split]")
        return self

    @property
    def configurations(self) -> list[Configuration]:
        defaults: tuple[Design, ...] = (
            ("combined", "separate") if self.split.external_sites else ("combined",)
        )
        return [
            Configuration(design, artefacts)
            for artefacts in dict.fromkeys(self.artefacts)
            for design in dict.fromkeys(self.designs or defaults)
        ]

    @property
    def encodings(self) -> list[Encoding]:
        enabled: dict[Encoding, object] = {
            "autoencoder": True,
            "augmented": self.augmentation,
            "pretrained": self.pretrained_encoder,
        }
        return [encoding for encoding, is_enabled in enabled.items() if is_enabled]

    @property
    def recipes(self) -> list[ModelSpec]:
        """In the order of the paper's tables, with our own last."""
        pooled: tuple[Features, ...] = ("average", "clusters")
        embedded = [
            ModelSpec(f, learner, e) for e in self.encodings for f in pooled for learner in TUNED_LEARNERS
        ]
        return [*HISTOGRAM_MODEL_SPECS[:-1], *embedded, DEFAULT_MODEL]

    def sort_results(self, results: "list[ModelEvaluation]") -> "list[ModelEvaluation]":
        models, test_sets = [recipe.name for recipe in self.recipes], list(TEST_SETS)
        return sorted(
            results,
            key=lambda r: (
                self.artefacts.index(r.artefacts),
                test_sets.index(r.test_set),
                models.index(r.model),
            ),
        )


@dataclass(frozen=True)
class LabelledSlide:
    slide_id: str
    name: str
    patient: str | None
    site: str | None
    positive: bool | None
    """The readers' majority at the assay's first cut-off."""
    left_out: str | None
    """Why the experiment cannot use it."""
    fingerprints: dict[str, str]
    """By asset, the results that the experiment reads."""
    sides: dict[Design, Subset]

    @property
    def group(self) -> str:
        """The key that no split or fold divides: the patient or, if unknown, the slide."""
        return f"patient {self.patient.casefold()}" if self.patient else f"slide {self.name}"


@dataclass(frozen=True)
class ExperimentPlan:
    """An experiment with its cohort, as it was when the slides were split."""

    experiment: Experiment
    slides: list[LabelledSlide]
    left_out: list[LabelledSlide]

    def list_subset_slides(self, design: Design, subset: Subset) -> list[LabelledSlide]:
        return [slide for slide in self.slides if slide.sides.get(design) == subset]


@dataclass(frozen=True)
class HeldOutPrediction:
    """One model's prediction for one test slide."""

    slide_id: str
    model: str
    artefacts: Artefacts
    test_set: Subset
    model_id: str
    margin: float
    """Above 0 is a positive call."""
    probability: float
    unfamiliar: bool


@dataclass(frozen=True)
class Accuracy:
    """Rates are fractions from 0 to 1."""

    tp: int
    fn: int
    tn: int
    fp: int
    accuracy: Estimate
    majority_accuracy: float
    sensitivity: Estimate
    specificity: Estimate
    balanced_accuracy: Estimate
    auc: Estimate
    brier: float
    unfamiliar: int


@dataclass(frozen=True)
class ModelEvaluation:
    """One model on one test set."""

    model: str
    artefacts: Artefacts
    test_set: Subset
    model_id: str
    figures: Accuracy
