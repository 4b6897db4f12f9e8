"""Detect out-of-distribution slides, for which a model's probability is not valid."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.embeddings import SlideSummary

MAX_DISTANCE_RATIO = 2.0
"""The limit as a multiple of the nearest-neighbour distance among the training slides."""
DISTANCE_PERCENTILE = 95
MIN_COLOUR_LIMIT = 1.0
"""In CIEDE2000 units."""
MIN_TILE_COUNT_RATIO = 0.25


@dataclass(frozen=True)
class Neighbourhood:
    points: FloatArray
    metric: str
    limit: float

    @classmethod
    def from_points(
        cls, points: FloatArray, groups: Sequence[str], metric: str, min_limit: float = 0
    ) -> Self:
        is_other_group = np.not_equal.outer(groups, groups)
        nearest = np.where(is_other_group, cdist(points, points, metric), np.inf).min(axis=1)
        return cls(
            points,
            metric,
            max(min_limit, MAX_DISTANCE_RATIO * float(np.percentile(nearest, DISTANCE_PERCENTILE))),
        )

    def compute_distance(self, point: FloatArray) -> float:
        return float(cdist(point[None], self.points, self.metric).min())


@dataclass(frozen=True)
class Familiarity:
    fewest_tiles: int
    colours: Neighbourhood
    textures: Neighbourhood | None

    @classmethod
    def from_slides(cls, slides: Sequence[SlideSummary], groups: Sequence[str]) -> Self:
        cumulative = np.array([_compute_cumulative_histogram(slide) for slide in slides])
        averages = [slide.average for slide in slides if slide.average is not None]
        return cls(
            int(MIN_TILE_COUNT_RATIO * min(slide.tiles for slide in slides)),
            Neighbourhood.from_points(cumulative, groups, "cityblock", MIN_COLOUR_LIMIT),
            Neighbourhood.from_points(np.array(averages), groups, "euclidean") if averages else None,
        )

    def get_ood_reason(self, slide: SlideSummary) -> str | None:
        if slide.tiles < self.fewest_tiles:
            return f"its ROI has {slide.tiles:,} tiles, and the model needs {self.fewest_tiles:,}"
        if (
            not (distance := self.colours.compute_distance(_compute_cumulative_histogram(slide)))
            <= self.colours.limit
        ):
            return (
                f"its colours lie {distance:.1f} CIEDE2000 units from the nearest training slide's, "
                f"and the limit is {self.colours.limit:.1f}"
            )
        if self.textures and slide.average is not None:
            distance, limit = self.textures.compute_distance(slide.average), self.textures.limit
            if not distance <= limit:
                return (
                    f"its average embedding lies {distance:.3g} from the nearest training slide's, "
                    f"and the limit is {limit:.3g}"
                )
        return None


def _compute_cumulative_histogram(slide: SlideSummary) -> FloatArray:
    """The city-block distance between two cumulative histograms is their earth mover's distance."""
    return np.cumsum(slide.histogram) / 100
