"""Tile embeddings in zarr."""

from pathlib import Path

import numpy as np

from pdl1_assets.domain.embeddings import TileEmbeddings

TILES_PER_CHUNK = 16_384


def write_embeddings(path: Path, embeddings: TileEmbeddings) -> None:
    import zarr

    group, (tiles, dimensions) = zarr.create_group(path), embeddings.vectors.shape
    group.create_array("mask", data=embeddings.mask)
    chunks = (max(1, min(tiles, TILES_PER_CHUNK)), max(1, dimensions))
    # Floats hardly compress.
    group.create_array("vectors", data=embeddings.vectors, chunks=chunks, compressors=None)


def read_embeddings(path: Path) -> TileEmbeddings:
    import zarr

    return TileEmbeddings(
        *(np.asarray(zarr.open_array(path / name, mode="r")) for name in ("mask", "vectors"))
    )
