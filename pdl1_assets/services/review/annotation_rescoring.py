"""Apply an annotation edit, then rescore the slide."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.db.slides import resolve_slide_id
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.services.review import annotation_edits
from pdl1_assets.services.scoring.partial_runs import rescore_in_process


@dataclass(frozen=True)
class AnnotationResult:
    shapes: annotation_edits.ShapeCounts
    status: SlideStatus


def import_annotations(
    slide: str, file: Path, *, person: str | None = None, unclassified: str | None = None, add: bool = False
) -> AnnotationResult:
    slide_id = resolve_slide_id(slide)
    shapes = annotation_edits.import_regions(
        slide_id, file, person=person, unclassified=unclassified, add=add
    )
    return AnnotationResult(shapes, _rescore_slide(slide_id))


def add_regions(slide: str, regions: Sequence[AnnotatedRegion], author: Author) -> SlideStatus:
    slide_id = resolve_slide_id(slide)
    annotation_edits.save_regions(slide_id, regions, author, add=True)
    return _rescore_slide(slide_id)


def undo_regions(slide: str, author: Author) -> SlideStatus:
    slide_id = resolve_slide_id(slide)
    annotation_edits.undo_last_edit(slide_id, author)
    return _rescore_slide(slide_id)


def clear_regions(slide: str, author: Author) -> SlideStatus:
    slide_id = resolve_slide_id(slide)
    annotation_edits.clear_annotations(slide_id, author)
    return _rescore_slide(slide_id)


def preload_dependencies() -> None:
    """Load Dagster and Great Expectations in advance, so that the first edit does not wait for them."""
    from pdl1_assets.orchestration.runs import preload_job

    preload_job("apply_regions")


def _rescore_slide(slide_id: str) -> SlideStatus:
    return rescore_in_process(slide_id, "apply_regions")
