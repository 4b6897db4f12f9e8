"""Each slide's annotations, in the table `drawings`. Every change adds a row, so it can be undone."""

import json
from dataclasses import dataclass, field

import shapely

from pdl1_assets.db.connection import Connection, execute_sql
from pdl1_assets.domain.errors import PrerequisiteMissingError
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.domain.slides import ImageGeometry


@dataclass(frozen=True)
class AnnotationSet:
    drawing_id: int | None = None
    regions: tuple[AnnotatedRegion, ...] = ()
    undo_to: int | None = None
    can_undo: bool = False
    image_geometry: ImageGeometry = field(default_factory=ImageGeometry)
    """The geometry of the image on which `regions` were drawn."""

    def is_aligned_with(self, geometry: ImageGeometry) -> bool:
        return not self.regions or self.image_geometry.matches(geometry)

    def get_aligned_regions(self, geometry: ImageGeometry) -> tuple[AnnotatedRegion, ...]:
        """Raise PrerequisiteMissingError if `regions` would cover other pixels in an image of `geometry`."""
        if not self.is_aligned_with(geometry):
            raise PrerequisiteMissingError(
                "The slide's regions were drawn when its file was read with another orientation, size or "
                "set of scenes, so they would cover other tissue. Remove all regions in the viewer and draw "
                "them again, or replace them with `pdl1 annotations import`."
            )
        return self.regions


def get_annotation_set(db: Connection, slide_id: str, drawing_id: int | None = None) -> AnnotationSet:
    """Return the annotation set `drawing_id`, by default the latest."""
    statement = """
        SELECT * FROM drawings WHERE slide_id = :slide_id AND drawing_id = coalesce(:drawing_id, drawing_id)
        ORDER BY drawing_id DESC LIMIT 1
    """
    row = execute_sql(db, statement, slide_id=slide_id, drawing_id=drawing_id).first()
    if row is None:
        return AnnotationSet()
    regions = tuple(
        AnnotatedRegion(region["class"], region["role"], shapely.from_wkb(region["wkb"]))
        for region in row.regions
    )
    return AnnotationSet(
        row.drawing_id, regions, row.undo_to, row.can_undo, ImageGeometry(**row.image_geometry)
    )


def add_annotation_set(db: Connection, slide_id: str, annotation_set: AnnotationSet) -> None:
    regions = [
        {"class": r.class_name, "role": r.role, "wkb": r.outline.wkb_hex} for r in annotation_set.regions
    ]
    statement = """
        INSERT INTO drawings (slide_id, regions, undo_to, can_undo, image_geometry)
        VALUES (:slide_id, :regions, :undo_to, :can_undo, :image_geometry)
    """
    encoded = {
        "regions": json.dumps(regions),
        "image_geometry": json.dumps(vars(annotation_set.image_geometry)),
    }
    execute_sql(db, statement, slide_id=slide_id, **vars(annotation_set) | encoded)
