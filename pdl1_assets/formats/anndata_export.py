"""A slide's cells as an AnnData file."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa

from pdl1_assets.domain.cell_classes import CLASS_NAMES

VARIABLE_UNITS = {
    "area_um2": "square micrometer",
    "brown_fraction": "fraction",
    "membrane_dab_od": "optical density",
    "cytoplasm_dab_od": "optical density",
    "nucleus_dab_od": "optical density",
}


def write_anndata(path: Path, table: pa.Table, mpp: float) -> None:
    """`obs` holds all columns of the cell `table`, and `X` its measurements."""
    # anndata cannot write the Arrow-backed strings that pandas 3 infers.
    with pd.option_context("future.infer_string", False):
        obs = table.to_pandas().astype({"cell_class": pd.CategoricalDtype(CLASS_NAMES)})
        # A null column of a slide that an earlier version scored would have no HDF5 type.
        obs = obs.astype(dict.fromkeys(obs.select_dtypes(object), "boolean"))
        obs["nucleus_label"] = np.arange(1, len(obs) + 1, dtype=np.int32)
        obs.index = obs["cell_id"].astype(str).rename(None)
        anndata.AnnData(
            X=obs[list(VARIABLE_UNITS)].to_numpy(np.float32),
            obs=obs,
            var=pd.DataFrame({"unit": VARIABLE_UNITS}),
            obsm={"spatial": obs[["x_px", "y_px"]].to_numpy(np.float64) * mpp},
            uns={"spatial_unit": "micrometer", "spatial_axes": ["x", "y"], "mpp": mpp},
        ).write_h5ad(path)
