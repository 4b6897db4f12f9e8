"""Read a slide's current asset values outside a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pdl1_assets.analysis.cells.counting import CellCalls, classify_cells
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.results import get_results
from pdl1_assets.db.slides import get_slide, lock_slide
from pdl1_assets.domain.cells import Cells, TpsConfig
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.measures import list_measures
from pdl1_assets.domain.results import Result
from pdl1_assets.domain.scores import Roi
from pdl1_assets.pipeline.slide_pixels import TILE_STORE, load_slide_pixels
from pdl1_assets.store.results import StoredResult, get_slide_directory


@dataclass(frozen=True)
class StoredSlide:
    slide_id: str
    results: dict[str, Result]

    def has_result(self, asset: str) -> bool:
        return asset in self.results and self.results[asset].outcome == "computed"

    def find_layer_asset(self, layer: str) -> str | None:
        """Return the computed score asset that the viewer's `layer` explains."""
        assets = (measure.step.name for measure in list_measures().values() if layer in measure.layers)
        return next(filter(self.has_result, assets), None)

    def get_computed_result(self, asset: str) -> Result:
        result = self.results.get(asset)
        if result is None or result.outcome != "computed":
            reason = result.reason if result else "Its assay does not compute that, or it is not yet scored."
            raise Pdl1Error(f"The slide {self.slide_id} has no {asset}. {reason}")
        return result

    def load(self, asset: str, value_type: type) -> Any:
        fingerprint = self.get_computed_result(asset).fingerprint
        if asset == TILE_STORE:
            return load_slide_pixels(self.slide_id, self.results)
        return StoredResult(get_slide_directory(self.slide_id), asset, fingerprint, value_type).load()

    def get_preview_paths(self) -> dict[str, Path]:
        directory = get_slide_directory(self.slide_id)
        files = {
            a: StoredResult(directory, a, r.fingerprint, object).preview_path for a, r in self.results.items()
        }
        return {asset: file for asset, file in files.items() if file.exists()}

    def load_classified_cells(self) -> tuple[Cells, CellCalls, TpsConfig]:
        """Classify the cells with the config of the stored TPS* score if there is one, else the assay's."""
        cells = self.load("cell_table", Cells)
        if self.has_result("tps_score"):
            config = TpsConfig(**self.results["tps_score"].provenance["tps_score"]["tps"])
        else:
            with begin_transaction() as db:
                config = load_assay(get_slide(db, self.slide_id).assay).tps
        roi = self.load("roi_mask", Roi) if self.has_result("roi_mask") else None
        return cells, classify_cells(cells, roi, config), config


@contextmanager
def open_stored_slide(slide_id: str) -> Iterator[StoredSlide]:
    """Hold the slide's lock, so that no run changes its results."""
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        yield StoredSlide(slide_id, get_results(db, slide_id))
