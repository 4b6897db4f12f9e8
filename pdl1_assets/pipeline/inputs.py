"""The step inputs that are not assets: the scanner file, the assay's config sections and the models."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from pdl1_assets.db.annotation_sets import get_annotation_set
from pdl1_assets.db.connection import Connection
from pdl1_assets.db.decisions import list_control_results
from pdl1_assets.db.results import get_results
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.base import ConfigSection
from pdl1_assets.domain.controls import Control
from pdl1_assets.domain.errors import ErrorCode, InputError, Pdl1Error
from pdl1_assets.domain.results import Metadata
from pdl1_assets.domain.slides import ImageGeometry, Slide, SlideMetadata
from pdl1_assets.pipeline.cell_inputs import resolve_review_answers_input, resolve_taught_cells_input
from pdl1_assets.pipeline.model_inputs import resolve_released_model_input, resolve_tile_encoder_input
from pdl1_assets.pipeline.network_inputs import (
    resolve_bundled_cell_models_input,
    resolve_cell_classifier_input,
    resolve_cell_pipeline_input,
    resolve_roi_classifier_input,
)
from pdl1_assets.pipeline.step_input import StepInput
from pdl1_assets.slides.color import list_scanner_profiles
from pdl1_assets.slides.files import list_slide_files
from pdl1_assets.slides.image import SlideImage
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.slides.readers.base import SlideFiles
from pdl1_assets.store.classifiers import read_classifier


def resolve_step_input(name: str, db: Connection, slide: Slide, assay: Assay) -> StepInput:
    match name:
        case "original":
            return StepInput(
                slide.content_hash, lambda resources: resources.enter_context(open_source_image(slide))
            )
        case "color_profile":
            result = get_results(db, slide.slide_id).get("slide_metadata")
            return resolve_color_profile_input(result.facts if result else {})
        case "slide":
            identity = {
                "assay": assay.name,
                "measure": assay.measure,
                "manifest_mpp": slide.manifest_mpp,
                "fallback_mpp": slide.fallback_mpp,
            }
            return StepInput(identity, lambda _: slide)
        case "drawn":
            return _resolve_annotations_input(db, slide)
        case "control_tissue":
            # All of a control slide is control tissue, and all of it is read.
            presence = "absent" if slide.control_role else slide.control_tissue
            declared = {"declared": presence} if presence else {}
            return _create_config_input(assay.control_tissue.model_copy(update=declared))
        case "control":
            if slide.control_role is None:
                return StepInput(None, lambda _: None, absence_reason="This slide is not a control.")
            control = Control(
                slide.control_role, list_control_results(db, slide_id=slide.slide_id)[0].baseline
            )
            return StepInput(vars(control), lambda _: control)
        case "taught_cells":
            return resolve_taught_cells_input(db, slide.slide_id)
        case "review_answers":
            return resolve_review_answers_input(db, slide.slide_id)
        case "chain":
            return resolve_cell_pipeline_input(db, assay)
        case "cell_classifier":
            return resolve_cell_classifier_input(db, assay)
        case "load_cell_models":
            return resolve_bundled_cell_models_input()
        case "roi_classifier":
            return resolve_roi_classifier_input(db, slide, assay)
        case "slide_classifier":
            return resolve_released_model_input(db, assay.name, "slide_classifier", read_classifier)
        case "tile_encoder":
            return resolve_tile_encoder_input(db, assay.name)
        case _:
            return _create_config_input(getattr(assay, name))


def _resolve_annotations_input(db: Connection, slide: Slide) -> StepInput:
    annotation_set = get_annotation_set(db, slide.slide_id)
    if not annotation_set.regions:
        return StepInput(None, lambda _: ())
    metadata = get_results(db, slide.slide_id).get("slide_metadata")
    geometry = ImageGeometry.from_mapping(metadata.facts if metadata else {})
    outlines = b"".join(region.role.encode() + region.outline.wkb for region in annotation_set.regions)
    return StepInput(
        hashlib.sha256(outlines).hexdigest(), lambda _: annotation_set.get_aligned_regions(geometry)
    )


def resolve_color_profile_input(metadata: Metadata) -> StepInput:
    """Name the ICC profile that `open_source_image` applies. The content hash covers an embedded one."""
    if metadata.get("has_icc_profile"):
        return StepInput(None, lambda _: "embedded")
    paths = list_scanner_profiles(str(metadata["scanner"])) if "scanner" in metadata else []
    hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    return StepInput(hashes or None, lambda _: paths[0].name if paths else "none")


def _create_config_input(config: ConfigSection) -> StepInput:
    return StepInput(config.model_dump(mode="json"), lambda _: config)


@contextmanager
def open_source_image(slide: Slide) -> Iterator[SlideImage]:
    """Open the slide's file. Raise InputError if its content differs before or after reading."""
    require_unchanged_file(slide)
    with open_slide_image(slide.path) as image:
        yield image
    require_unchanged_file(slide)


def require_same_geometry(image: SlideImage, metadata: SlideMetadata) -> None:
    """Prevent the pixels of `image` from being combined with masks that an earlier reader gave."""
    if image.geometry != metadata.geometry:
        raise Pdl1Error(
            "The file is now read with another orientation, size or set of scenes than its slide_metadata "
            "records. Run `pdl1 rescore` on the slide first."
        )


@lru_cache(maxsize=1024)
def _compute_content_hash(files: SlideFiles, signature: str) -> str:
    """Cached by `signature`, which changes on every write."""
    return files.compute_content_hash()


def require_unchanged_file(slide: Slide) -> None:
    files = list_slide_files(slide.path)
    signature = files.compute_signature()
    if signature != slide.signature and _compute_content_hash(files, signature) != slide.content_hash:
        raise InputError(
            "The file has changed since it was submitted. Submit it again once it is complete.",
            ErrorCode.DAMAGED,
        )
