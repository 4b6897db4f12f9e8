"""An assay: the measures, parameters and check limits that apply to a slide."""

from bisect import bisect_right
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from pdl1_assets.domain.artefacts import ArtefactConfig
from pdl1_assets.domain.base import ConfigSection
from pdl1_assets.domain.cells import MembraneConfig, TpsConfig
from pdl1_assets.domain.controls import ControlLimits
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.measures import Measure, get_measure, list_measures
from pdl1_assets.domain.regions import ControlTissueConfig, RegionConfig
from pdl1_assets.domain.stages import PUBLISHED_T, StageConfig
from pdl1_assets.domain.tissue import DabConfig, IcConfig, StainingLimits, TissueConfig


class Scale(ConfigSection):
    """The categories of a score. A value on a cut-off belongs to the category above it."""

    cutoffs: tuple[Annotated[float, Field(gt=0)], ...] = Field(min_length=1)
    categories: tuple[str, ...]

    @model_validator(mode="after")
    def _validate_cutoffs(self) -> Self:
        if list(self.cutoffs) != sorted(set(self.cutoffs)):
            raise ValueError("the cutoffs must rise")
        if len(self.categories) != len(self.cutoffs) + 1:
            raise ValueError("there must be one more category than there are cutoffs")
        return self

    def get_category(self, percent: float) -> str:
        return self.categories[bisect_right(self.cutoffs, percent)]

    def spans_cutoff(self, low: float, high: float) -> bool:
        return self.get_category(low) != self.get_category(high)


class CaseConfig(ConfigSection):
    """How the usable slides of a case give its value."""

    rule: Literal["highest", "weighted_mean"] = "highest"


class ScanConfig(ConfigSection):
    """The requirements for a slide image."""

    max_mpp: float = Field(gt=0)


class CellLimits(ConfigSection):
    """The limits of a plausible cell table. The minimum cell count follows from TpsConfig."""

    min_cells_per_mm2: float = 300
    max_cells_per_mm2: float = 30_000
    min_median_nucleus_um2: float = 10
    max_median_nucleus_um2: float = 120


class CohortLimits(ConfigSection):
    """The limits for an assay's labels and scores as a whole. Fractions run from 0 to 1."""

    min_percent: float = 0
    max_percent: float = 100
    max_orphan_share: float = 0
    max_duplicate_share: float = 0


class Assay(ConfigSection):
    name: str
    description: str
    measure: str
    """The primary measure, whose categories are in `scale`."""
    other_measures: dict[str, Scale] = Field(default_factory=dict)
    review_measures: dict[str, Scale] = Field(default_factory=dict)
    """Further measures that only a slide with a cell review gets."""
    synthetic: bool = False
    clone: str | None = None
    """The antibody clone, for case reports."""
    case: CaseConfig = CaseConfig()
    scale: Scale
    scan: ScanConfig
    tissue: TissueConfig = TissueConfig()
    dab: DabConfig = DabConfig()
    ic: IcConfig = IcConfig()
    stages: StageConfig = StageConfig()
    membrane: MembraneConfig = MembraneConfig()
    tps: TpsConfig = Field(default=TpsConfig(), validate_default=True)
    artefacts: ArtefactConfig = Field(default=ArtefactConfig(), validate_default=True)
    regions: RegionConfig = RegionConfig()
    control_tissue: ControlTissueConfig = ControlTissueConfig()
    control_limits: ControlLimits = ControlLimits()
    staining_limits: StainingLimits = StainingLimits()
    cell_limits: CellLimits = CellLimits()
    cohort_limits: CohortLimits = CohortLimits()

    @property
    def primary_measure(self) -> Measure:
        return get_measure(self.measure)

    @property
    def scales(self) -> dict[str, Scale]:
        """By measure, the primary one first."""
        return {self.measure: self.scale} | self.other_measures

    def add_review_measures(self) -> Self:
        added = {name: scale for name, scale in self.review_measures.items() if name not in self.scales}
        return self.model_copy(update={"other_measures": self.other_measures | added})

    def select_measure(self, name: str | None) -> Self:
        """Return this assay with the measure `name` as its primary one. None keeps the current one."""
        if name is None or name == self.measure:
            return self
        if name not in self.scales:
            raise UsageError(
                f"The assay {self.name} has no measure {name!r}. Choose from: {', '.join(self.scales)}."
            )
        others = {other: scale for other, scale in self.scales.items() if other != name}
        return self.model_copy(update={"measure": name, "scale": self.scales[name], "other_measures": others})

    @model_validator(mode="after")
    def _validate_measures(self) -> Self:
        if self.measure in self.other_measures:
            raise ValueError(f"{self.measure} is both the primary measure and in other_measures")
        for name, scale in (self.review_measures | self.scales).items():
            if name not in list_measures():
                raise ValueError(f"there is no measure {name!r}; choose from {', '.join(list_measures())}")
            if scale.cutoffs[-1] > (maximum := list_measures()[name].maximum):
                raise ValueError(f"the cutoffs of {name} must be at most {maximum:g}")
        return self

    @field_validator("tps")
    @classmethod
    def _apply_published_threshold(cls, tps: TpsConfig, info: ValidationInfo) -> TpsConfig:
        is_published = info.data.get("stages", StageConfig()).brown == "published"
        return (
            tps.model_copy(update={"t": PUBLISHED_T})
            if is_published and "t" not in tps.model_fields_set
            else tps
        )

    @field_validator("artefacts")
    @classmethod
    def _disable_detection_if_published(cls, config: ArtefactConfig, info: ValidationInfo) -> ArtefactConfig:
        methods = (
            info.data.get("tissue", TissueConfig()).method,
            info.data.get("stages", StageConfig()).brown,
            info.data.get("tps", TpsConfig()).method,
        )
        is_default = "detect" not in config.model_fields_set
        return (
            config.model_copy(update={"detect": False}) if is_default and "published" in methods else config
        )
