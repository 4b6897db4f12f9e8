"""The public Python API: data frames and images, from the same assets as the commands."""

import warnings
from dataclasses import astuple, fields
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import resolve_slide_id
from pdl1_assets.db.user_queries import run_read_only
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.measures import get_measure
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.measures.tps_star import tps_score
from pdl1_assets.pipeline.cell_inputs import load_slide_assay
from pdl1_assets.pipeline.previews import load_preview
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.cells.table import load_cell_table
from pdl1_assets.services.research.images import render_masks
from pdl1_assets.services.research.tiles import load_tile_clusters, load_tile_embeddings
from pdl1_assets.services.review.explanation import render_slide_explanation
from pdl1_assets.services.scoring import runs
from pdl1_assets.services.scoring.assay_changes import AssayChangeError

__all__ = ["cells", "clusters", "embeddings", "masks", "score", "scores", "show", "sql"]

AnyPath = str | PathLike[str]


def score(
    paths: AnyPath | list[AnyPath],
    assay: str,
    *,
    mpp: float | None = None,
    manifest: AnyPath | None = None,
    yes: bool = False,
) -> pd.DataFrame:
    """Score files or directories, as `pdl1 score` does. One row per file; only a scored one has a value.

    `yes=True` allows the call to change the assay of slides that already have a score.
    """
    path_list = [paths] if isinstance(paths, str | PathLike) else paths
    manifest_path = None if manifest is None else _require_existing_path(manifest)
    try:
        result = runs.score_files(
            list(map(_require_existing_path, path_list)),
            assay,
            mpp=mpp,
            manifest=manifest_path,
            change_assay=yes,
        )
    except AssayChangeError as error:
        raise UsageError(f"{error} Pass yes=True to confirm.") from None
    for path, problem in (result.failures | result.left_out).items():
        warnings.warn(f"{path}: {problem}", stacklevel=2)
    columns = [column.name for column in fields(SlideStatus)]
    return pd.DataFrame(map(astuple, result.statuses), columns=columns).astype(
        {"value": float, "provisional_value": float}
    )


def scores(assay: str | None = None) -> pd.DataFrame:
    """Return the view `current_scores` (usable scores). Demo scores appear only if `assay` names them."""
    if assay is None:
        return sql(
            "SELECT * FROM current_scores WHERE NOT starts_with(assay, 'demo-') ORDER BY slide, measure"
        )
    return sql(
        "SELECT * FROM current_scores WHERE assay = %s ORDER BY slide, measure", load_assay(assay).name
    )


def sql(query: str, *parameters: object) -> pd.DataFrame:
    """Run a read-only query. Each of `parameters` is bound to one `%s` placeholder."""
    table = run_read_only(query, parameters or None)
    return pd.DataFrame(table.rows, columns=table.columns)


def cells(slide: str) -> pd.DataFrame:
    """Return every cell of `slide`, held or not, with the columns of `pdl1 export cells`."""
    with open_stored_slide(resolve_slide_id(slide)) as stored:
        return load_cell_table(stored)[0].to_pandas()


def masks(slide: str, mpp: float = 8) -> dict[str, np.ndarray]:
    """Return the masks of `slide` as (y, x) arrays of one shape, at `mpp` micrometres per pixel.

    `tissue`, `pen_or_debris`, `artefact`, `doubtful_stain`, `roi` and `tumor_area` are boolean. In `nuclei`,
    which needs an `mpp` of about 1 or less, label i + 1 is row i of `cells`. A mask that the slide's assay
    does not compute is absent.
    """
    return render_masks(slide, mpp)


def embeddings(slide: str, model: str | None = None) -> pd.DataFrame:
    """Return a row for each 64 um tile of tissue, with its vector in `embedding_0`, `embedding_1` and so on.

    `x_px` and `y_px` are the tile's top left corner at full resolution. `model` names a trained slide
    classifier, whose encoder is used. The default is the released one.
    """
    return load_tile_embeddings(slide, model)


def clusters(slide: str, model: str | None = None) -> pd.DataFrame:
    """Return the tiles of `embeddings`, with their nearest `cluster` and whether each is an `outlier` of it.

    `model` names a trained slide classifier with cluster features. The default is the released one.
    """
    return load_tile_clusters(slide, model)


def show(slide: str, asset: str | None = None) -> Image.Image:
    """Return the preview image of `asset`. The default is the score's explanation, or else the ROI."""
    with open_stored_slide(resolve_slide_id(slide)) as stored, begin_transaction() as db:
        measures = map(get_measure, load_slide_assay(db, stored.slide_id).scales)
        assets = stored.get_preview_paths().keys()
        asset = asset or next((m.step.name for m in measures if m.step.name in assets), "roi_mask")
        if asset not in assets:
            raise UsageError(f"{slide} has no image of {asset}. It has: {', '.join(assets) or 'none'}.")
        if asset != tps_score.name:
            return Image.open(BytesIO(load_preview(stored, asset)))
    return render_slide_explanation(slide)


def _require_existing_path(path: AnyPath) -> Path:
    if not (file := Path(path).expanduser()).exists():
        raise UsageError(f"There is no file or directory {file}.")
    return file
