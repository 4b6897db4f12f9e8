"""A slide's masks and nuclei as label images, in memory or with its pixels as OME-Zarr."""

from pathlib import Path

from pdl1_assets.analysis.label_images import (
    LabelRenderer,
    create_mask_renderer,
    create_nucleus_renderer,
    create_roi_renderer,
)
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import get_slide, resolve_slide_id
from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.artefacts import ARTEFACT_MPP, ArtefactMask
from pdl1_assets.domain.cell_classes import TUMOR_AREA_MPP, CellClasses
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata, get_resampled_shape
from pdl1_assets.domain.tissue import TILE_UM, Tissue
from pdl1_assets.formats.ome_zarr_export import is_exported_ome_zarr, write_ome_zarr
from pdl1_assets.pipeline.inputs import open_source_image, require_same_geometry
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.output_paths import require_not_input_file
from pdl1_assets.slides.image import LEVEL_TOLERANCE
from pdl1_assets.store.atomic import write_atomically

MAX_IN_MEMORY_PIXELS = 500_000_000


def render_masks(slide: str, mpp: float) -> dict[str, BoolArray | IntArray]:
    """Return each label image of the whole slide at `mpp`."""
    metadata, renderers = _load_renderers(resolve_slide_id(slide))
    _validate_mpp(mpp, metadata)
    height, width, _ = get_resampled_shape(metadata.height_px, metadata.width_px, mpp / metadata.mpp)
    if height * width > MAX_IN_MEMORY_PIXELS:
        raise UsageError(
            f"At mpp={mpp:g} a mask has {width:,} x {height:,} px, over the limit of "
            f"{MAX_IN_MEMORY_PIXELS:,}. Give a larger mpp, or use `pdl1 export image`."
        )
    return {name: render((slice(0, height), slice(0, width)), mpp) for name, render in renderers.items()}


def export_image(slide: str, output_path: Path, mpp: float | None = None) -> list[str]:
    """Write the scan at `mpp`, by default its own. Return the names of the label images."""
    _validate_output_directory(output_path)
    slide_id = resolve_slide_id(slide)
    metadata, renderers = _load_renderers(slide_id)
    mpp = metadata.mpp if mpp is None else mpp
    _validate_mpp(mpp, metadata)
    with begin_transaction() as db:
        registered = get_slide(db, slide_id)
    if not registered.path.exists():
        raise Pdl1Error(
            f"The pixels are read from the scan, and {registered.path} is missing. Restore it, or run "
            "`pdl1 score` on it where it is now."
        )
    with write_atomically(output_path) as temporary_path, open_source_image(registered) as image:
        require_same_geometry(image, metadata)
        write_ome_zarr(temporary_path, image.resample_to_mpp(metadata.mpp, mpp), mpp, renderers)
    return list(renderers)


def _load_renderers(slide_id: str) -> tuple[SlideMetadata, dict[str, LabelRenderer]]:
    """A label image is absent if the slide lacks the asset that it shows."""
    with open_stored_slide(slide_id) as stored:
        metadata, tissue = stored.load("slide_metadata", SlideMetadata), stored.load("tissue_mask", Tissue)
        renderers = {
            "tissue": create_mask_renderer(tissue.mask, TILE_UM),
            "pen_or_debris": create_mask_renderer(tissue.artefact, TILE_UM),
        }
        if stored.has_result("artefact_mask"):
            artefacts: ArtefactMask = stored.load("artefact_mask", ArtefactMask)
            renderers["artefact"] = create_mask_renderer(artefacts.excluded, ARTEFACT_MPP)
            renderers["doubtful_stain"] = create_mask_renderer(artefacts.doubtful, ARTEFACT_MPP)
        if stored.has_result("roi_mask"):
            renderers["roi"] = create_roi_renderer(stored.load("roi_mask", Roi))
        if stored.has_result("cell_classes"):
            tumor_area = stored.load("cell_classes", CellClasses).tumor_area
            renderers["tumor_area"] = create_mask_renderer(tumor_area, TUMOR_AREA_MPP)
        if stored.has_result("cell_table"):
            renderers["nuclei"] = create_nucleus_renderer(stored.load("cell_table", Cells))
    return metadata, renderers


def _validate_mpp(mpp: float, metadata: SlideMetadata) -> None:
    if not metadata.mpp / LEVEL_TOLERANCE <= mpp <= TILE_UM:
        raise UsageError(
            f"mpp must lie between the scan's own, {metadata.mpp:.4g}, and {TILE_UM}, not {mpp:g}."
        )


def _validate_output_directory(path: Path) -> None:
    if path.suffix.lower() != ".zarr" or not path.parent.is_dir():
        raise UsageError(f"{path} must end in .ome.zarr, and lie in a directory that exists.")
    require_not_input_file(path)
    if path.is_symlink() or (path.exists() and not is_exported_ome_zarr(path)):
        raise UsageError(f"{path} exists, and is not an earlier export. Choose another name, or remove it.")
