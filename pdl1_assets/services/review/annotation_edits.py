"""Edit a slide's annotations. Its old score is withdrawn in the same transaction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import shapely

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.annotation_sets import AnnotationSet, add_annotation_set, get_annotation_set
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.decisions import add_decision
from pdl1_assets.db.results import get_results, withdraw_result
from pdl1_assets.db.slides import get_slide, lock_slide
from pdl1_assets.domain.decisions import Author, get_login_name
from pdl1_assets.domain.errors import InputError, PrerequisiteMissingError, UsageError
from pdl1_assets.domain.regions import AnnotatedRegion, RegionConfig, Shape
from pdl1_assets.domain.slides import ImageGeometry, Slide
from pdl1_assets.formats.annotations import read_shapes
from pdl1_assets.slides.opening import open_slide_image

# An outline around tissue at the edge of a scan may run past it.
MIN_FRACTION_ON_SLIDE = 0.5


@dataclass(frozen=True)
class ShapeCounts:
    """How many shapes of each class were used or skipped, by (class, role or reason)."""

    used: Counter[tuple[str, str]]
    skipped: Counter[tuple[str, str]]

    def format_lines(self) -> list[str]:
        return [
            *(f"Used {count} x {name}: {role}" for (name, role), count in sorted(self.used.items())),
            *(
                f"Skipped {count} x {name}: {reason}"
                for (name, reason), count in sorted(self.skipped.items())
            ),
        ]


def import_regions(
    slide_id: str,
    path: Path,
    *,
    person: str | None = None,
    unclassified: str | None = None,
    add: bool = False,
) -> ShapeCounts:
    """The file's regions replace the slide's, unless `add`. Shapes with no class get `unclassified`."""
    with begin_transaction() as db:
        slide = get_slide(db, slide_id)
    config = load_assay(slide.assay).regions
    shapes = [
        replace(shape, class_name=shape.class_name or unclassified) for shape in read_shapes(path, config)
    ]
    _require_single_scene(slide)
    regions, counts = _classify_shapes(_translate_to_bounds(shapes, slide), config)
    if not regions:
        raise InputError("\n  ".join([_format_no_regions_message(config), *counts.format_lines()]))
    save_regions(slide_id, regions, Author(person or get_login_name(), f"Imported {path.name}"), add=add)
    return counts


def save_regions(slide_id: str, regions: Sequence[AnnotatedRegion], author: Author, *, add: bool) -> None:
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        geometry = _get_image_geometry(db, slide_id)
        _require_regions_on_slide(geometry, regions)
        current = get_annotation_set(db, slide_id)
        kept = current.get_aligned_regions(geometry) if add else ()
        _replace_regions(
            db, slide_id, current, (*kept, *(r for r in regions if r not in kept)), geometry, author
        )


def clear_annotations(slide_id: str, author: Author) -> None:
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        _replace_regions(db, slide_id, get_annotation_set(db, slide_id), (), ImageGeometry(), author)


def undo_last_edit(slide_id: str, author: Author) -> None:
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        current = get_annotation_set(db, slide_id)
        if not current.can_undo:
            raise UsageError("No change to this slide's regions is left to undo.")
        _commit_annotations(
            db,
            slide_id,
            get_annotation_set(db, slide_id, current.undo_to) if current.undo_to else AnnotationSet(),
            author,
        )


def _replace_regions(
    db: Connection,
    slide_id: str,
    current: AnnotationSet,
    regions: tuple[AnnotatedRegion, ...],
    geometry: ImageGeometry,
    author: Author,
) -> None:
    if regions != current.regions or not current.is_aligned_with(geometry):
        _commit_annotations(
            db,
            slide_id,
            AnnotationSet(
                regions=regions, undo_to=current.drawing_id, can_undo=True, image_geometry=geometry
            ),
            author,
        )


def _commit_annotations(db: Connection, slide_id: str, annotation_set: AnnotationSet, author: Author) -> None:
    add_decision(db, slide_id, "draw", author)
    add_annotation_set(db, slide_id, annotation_set)
    withdraw_result(db, slide_id, "slide_annotations")


def _require_single_scene(slide: Slide) -> None:
    """Other programs show each scene apart, so their coordinates do not say which scene they are on."""
    if not slide.path.exists():
        return
    with open_slide_image(slide.path) as image:
        if image.scene_count > 1:
            raise InputError(
                f"This slide has {image.scene_count} scenes, and an annotation file does not say which "
                "one it refers to. Draw the regions in the viewer, or export each scene separately."
            )


def _translate_to_bounds(shapes: Sequence[Shape], slide: Slide) -> Sequence[Shape]:
    if all(shape.is_relative_to_bounds for shape in shapes):
        return shapes
    with open_slide_image(slide.path) as image:
        origin = image.origin
    return [replace(s, outline=shapely.transform(s.outline, lambda points: points - origin)) for s in shapes]


def _classify_shapes(
    shapes: Sequence[Shape], config: RegionConfig
) -> tuple[list[AnnotatedRegion], ShapeCounts]:
    regions, counts = [], ShapeCounts(Counter(), Counter())
    for shape in shapes:
        name = shape.class_name or "(no class)"
        role = config.get_role(shape.class_name) if shape.class_name else None
        if shape.outline is not None and role:
            regions.append(AnnotatedRegion(name, role, shape.outline))
            counts.used[name, role] += 1
        else:
            counts.skipped[name, shape.skip_reason or "the assay gives this class no role"] += 1
    return regions, counts


def _get_image_geometry(db: Connection, slide_id: str) -> ImageGeometry:
    metadata = get_results(db, slide_id).get("slide_metadata")
    if metadata is None or metadata.outcome != "computed":
        raise PrerequisiteMissingError(
            "The slide's size is not known yet. Score it first, then import its regions."
        )
    return ImageGeometry.from_mapping(metadata.facts)


def _require_regions_on_slide(geometry: ImageGeometry, regions: Sequence[AnnotatedRegion]) -> None:
    width, height = geometry.width_px or 0, geometry.height_px or 0
    slide_extent = shapely.box(0, 0, width, height)
    for region in regions:
        if region.outline.intersection(slide_extent).area < MIN_FRACTION_ON_SLIDE * region.outline.area:
            left, top, right, bottom = region.outline.bounds
            raise InputError(
                f"A {region.class_name} region lies outside the slide, at x {left:,.0f} to {right:,.0f} "
                f"and y {top:,.0f} to {bottom:,.0f}, and the slide is {width:,} x {height:,} px. "
                "Nothing was changed. Check that it was drawn on this slide, at full resolution."
            )


def _format_no_regions_message(config: RegionConfig) -> str:
    classes = ", ".join((*config.tumor, *config.tissue, *config.exclude, *config.control))
    return (
        f"No region can be used, so nothing was changed. The assay's classes are {classes}. "
        "Give the shapes one of them, map theirs under [regions] in the assay's file, or use --unclassified."
    )
