"""What readers say about single cells, as it is stored and exchanged."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray

LabelAction = Literal["answer", "teach", "import"]
"""Both `teach` and `import` class cells that the reader chose. Only a file classes them one by one."""
EditAction = Literal["sample"] | LabelAction
TEACHING_ACTIONS: tuple[LabelAction, ...] = ("teach", "import")
UNSET = -1


@dataclass(frozen=True)
class CellLabels:
    """One entry per cell, oldest first. A missing integer is UNSET, and a missing position is NaN."""

    cell_ids: IntArray
    x_px: FloatArray
    y_px: FloatArray
    classes: IntArray
    """Indices into CLASS_NAMES."""
    positives: IntArray
    """1 or 0 where the reader overrides the measured stain."""

    def __len__(self) -> int:
        return len(self.cell_ids)

    def select(self, indices: IntArray | BoolArray) -> Self:
        return type(self)(*(column[indices] for column in vars(self).values()))

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[int, float, float, int, int]]) -> Self:
        columns = np.array(rows, np.float64).reshape(-1, len(fields(cls))).T
        return cls(columns[0].astype(np.int64), columns[1], columns[2], *columns[3:].astype(np.int8))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in (cls.from_rows([]), *parts)), strict=True)
        return cls(*map(np.concatenate, columns))
