"""Each slide's review samples, answers and taught cells. Every change, also an undo, adds a row."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdl1_assets.db.connection import Connection, execute_sql
from pdl1_assets.domain.cell_classes import CLASS_NAMES
from pdl1_assets.domain.cell_labels import UNSET, CellLabels, EditAction
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.slides import ImageGeometry

_CLASS_INDICES = {None: UNSET} | {name: index for index, name in enumerate(CLASS_NAMES)}


@dataclass(frozen=True)
class CellEdit:
    edit_id: int
    action: EditAction
    person: str
    cell_count: int


def add_cell_edit(
    db: Connection,
    slide_id: str,
    action: EditAction,
    labels: CellLabels,
    geometry: ImageGeometry,
    author: Author,
    *,
    undoes: int | None = None,
    design: bytes | None = None,
) -> None:
    statement = """
        INSERT INTO cell_edits (
            slide_id, action, person, reason, authenticated, undoes, design, image_geometry,
            cell_ids, x_px, y_px, classes, positives, score_id
        ) VALUES (
            :slide_id, :action, trim(:person), trim(:reason), :authenticated, :undoes, :design,
            :image_geometry,
            CAST(:cell_ids AS bigint[]), CAST(:x_px AS float8[]), CAST(:y_px AS float8[]),
            CAST(:classes AS text[]), CAST(:positives AS boolean[]),
            (SELECT score_id FROM active_scores WHERE slide_id = :slide_id AND is_primary)
        )
    """
    columns = {
        "cell_ids": labels.cell_ids.tolist(),
        "x_px": labels.x_px.round(2).tolist(),
        "y_px": labels.y_px.round(2).tolist(),
        "classes": np.array([*CLASS_NAMES, "NULL"])[labels.classes].tolist(),
        "positives": np.array(["f", "t", "NULL"])[labels.positives].tolist(),
    }
    # psycopg adapts a list element by element, which takes seconds for a whole slide.
    literals = {name: "{" + ",".join(map(str, values)) + "}" for name, values in columns.items()}
    values = {
        "action": action,
        "undoes": undoes,
        "design": design,
        "image_geometry": json.dumps(vars(geometry)),
    }
    execute_sql(db, statement, slide_id=slide_id, **values, **vars(author), **literals)


def list_cell_edits(db: Connection, slide_id: str, geometry: ImageGeometry) -> list[CellEdit]:
    """Return the edits that are not undone, oldest first. Those on an image of another `geometry` lapse."""
    statement = """
        SELECT edit_id, action, person, cardinality(cell_ids) FROM active_cell_edits
        WHERE slide_id = :slide_id AND image_geometry = CAST(:geometry AS jsonb) ORDER BY edit_id
    """
    rows = execute_sql(db, statement, slide_id=slide_id, geometry=json.dumps(vars(geometry)))
    return [CellEdit(*row) for row in rows]


def get_cell_labels(db: Connection, edits: Sequence[CellEdit], *actions: EditAction) -> CellLabels:
    """Return the cells of those `edits` that have one of `actions`, oldest first."""
    statement = """
        SELECT cell_ids, x_px, y_px, classes, positives FROM cell_edits
        WHERE edit_id = ANY(:edit_ids) ORDER BY edit_id
    """
    rows = execute_sql(db, statement, edit_ids=[edit.edit_id for edit in edits if edit.action in actions])
    return CellLabels.from_rows(
        [
            (cell_id, x_px, y_px, _CLASS_INDICES[name], UNSET if positive is None else positive)
            for row in rows
            for cell_id, x_px, y_px, name, positive in zip(*row, strict=True)
        ]
    )


def get_sample_design(db: Connection, edits: Sequence[CellEdit]) -> bytes | None:
    statement = """
        SELECT design FROM cell_edits WHERE edit_id = ANY(:edit_ids) AND design IS NOT NULL
        ORDER BY edit_id DESC LIMIT 1
    """
    return execute_sql(db, statement, edit_ids=[edit.edit_id for edit in edits]).scalar()


def has_cell_review(db: Connection, slide_id: str) -> bool:
    statement = "SELECT EXISTS (SELECT FROM active_cell_edits WHERE slide_id = :slide_id)"
    return bool(execute_sql(db, statement, slide_id=slide_id).scalar())
