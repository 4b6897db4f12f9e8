"""Synthetic cell tables whose classes are known, made without pixels."""

import numpy as np

from pdl1_assets.domain.cell_classes import IMMUNE, STROMAL, TUMOR
from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells

SPACING_UM = 12
# By class: the nucleus's radius and elongation, and the fraction of the lattice's sites that are occupied.
_RADII_UM, _ELONGATIONS, _OCCUPANCIES = np.array([[4.0, 2.3, 2.6], [0.12, 0.04, 0.45], [1, 0.9, 0.35]])


def generate_classed_cells(side_um, seed=0):
    """Return cells on a jittered lattice, and their classes: nests, infiltrates and stroma."""
    rng = np.random.default_rng(seed)
    sites = np.mgrid[SPACING_UM / 2 : side_um : SPACING_UM, SPACING_UM / 2 : side_um : SPACING_UM].reshape(
        2, -1
    )
    x_um, y_um = sites + rng.uniform(-2.5, 2.5, sites.shape)
    pattern = np.sin(x_um / 50) * np.sin(y_um / 50)
    classes = np.select([pattern > 0.15, pattern < -0.5], [TUMOR, IMMUNE], STROMAL)
    is_kept = rng.random(len(classes)) < _OCCUPANCIES[classes]
    x_um, y_um, classes = x_um[is_kept], y_um[is_kept], classes[is_kept]
    angles = np.linspace(0, 2 * np.pi, OUTLINE_RAYS, endpoint=False) - rng.uniform(
        0, np.pi, (len(classes), 1)
    )
    radii_um = _RADII_UM[classes, None] * rng.lognormal(0, 0.1, (len(classes), 1))
    radii_um = radii_um * (1 + _ELONGATIONS[classes, None] * np.cos(2 * angles))
    columns = x_um, y_um, np.pi * np.square(radii_um).mean(axis=1), np.zeros(len(classes)), radii_um
    return Cells(*(column.astype(np.float32) for column in columns)), classes


def select_cells(cells, indices):
    return Cells(**{name: column[indices] for name, column in vars(cells).items() if column is not None})
