"""An experiment's inputs from one slide: its results at the time of the split."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pdl1_assets.analysis.weak_labels.histogram import compute_color_histogram
from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.results import get_results
from pdl1_assets.domain.arrays import FloatArray, LazyImage
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.experiments import Artefacts, LabelledSlide
from pdl1_assets.domain.scores import Histogram, Roi
from pdl1_assets.domain.tissue import SlidePixels, Tissue
from pdl1_assets.pipeline.slide_pixels import load_slide_pixels
from pdl1_assets.store.experiments import get_cache_directory, get_or_create_file
from pdl1_assets.store.records import read_record, write_record
from pdl1_assets.store.results import StoredResult, get_slide_directory

INPUT_ASSET_TYPES = {
    "tile_store": LazyImage,
    "tissue_mask": Tissue,
    "roi_mask": Roi,
    "color_histogram": Histogram,
}


@dataclass(frozen=True)
class SlideData:
    experiment: str
    slide: LabelledSlide
    artefacts: Artefacts

    @property
    def work_directory(self) -> Path:
        return get_cache_directory(self.experiment, self.slide.slide_id)

    @cached_property
    def roi(self) -> MaskedTiles:
        roi: Roi = self._load_asset("roi_mask")
        mask = roi.mask if self.artefacts == "removed" else roi.with_artefacts
        if self.artefacts == "detected":
            if roi.artefact_tiles is None:
                raise Pdl1Error(
                    f"{self.slide.name} was scored without an artefact mask. Run `pdl1 rescore`, "
                    "and then the experiment again."
                )
            mask = mask & ~roi.artefact_tiles
        return MaskedTiles(self._load_pixels().tiles, mask)

    @property
    def tissue(self) -> MaskedTiles:
        return MaskedTiles(self.roi.image, self._load_asset("tissue_mask").mask)

    @cached_property
    def identity(self) -> list[str]:
        """A cache key that depends only on the ROI's pixels, not on other annotations."""
        return [self.slide.fingerprints["tile_store"], hashlib.sha256(self.roi.mask.tobytes()).hexdigest()]

    @cached_property
    def histogram(self) -> FloatArray:
        if np.array_equal(self.roi.mask, self._load_asset("roi_mask").mask):
            return np.asarray(self._load_asset("color_histogram").percent)

        def write_histogram(temporary_path: Path) -> None:
            write_record(temporary_path, Histogram(compute_color_histogram(self.roi.image, self.roi.mask)))

        cache_key = [self.identity, self.slide.fingerprints["color_histogram"]]
        return read_record(
            get_or_create_file(self.work_directory, "histogram.npz", cache_key, write_histogram), Histogram
        ).percent

    def _load_asset(self, asset: str) -> Any:
        fingerprint = self.slide.fingerprints[asset]
        stored = StoredResult(
            get_slide_directory(self.slide.slide_id), asset, fingerprint, INPUT_ASSET_TYPES[asset]
        )
        if not stored.path.exists():
            raise self._create_changed_error(asset)
        return stored.load()

    def _load_pixels(self) -> SlidePixels:
        with begin_transaction() as db:
            results = get_results(db, self.slide.slide_id)
        # The tissue mask decides which pixels the tile store holds.
        for asset in ("tile_store", "tissue_mask"):
            if asset not in results or results[asset].fingerprint != self.slide.fingerprints[asset]:
                raise self._create_changed_error(asset)
        return load_slide_pixels(self.slide.slide_id, results)

    def _create_changed_error(self, asset: str) -> Pdl1Error:
        return Pdl1Error(
            f"The {asset} of {self.slide.name} has changed since the slides were split. "
            "Run the whole experiment again."
        )
