"""Decoded chunks in memory, and the rest in an unnamed temporary file, so that a run decodes a scan once."""

import os
import shutil
import tempfile
import weakref
from itertools import count

import numpy as np

from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.store.pixel_files import CHUNK_PX, ChunkIndex

MEMORY_CHUNK_COUNT = 1024
"""192 MiB, or 67 mm2."""
_CHUNK_SHAPE = (CHUNK_PX, CHUNK_PX, 3)
_CHUNK_BYTES = CHUNK_PX * CHUNK_PX * 3
_MIN_FREE_BYTES = 2**30


class ChunkBuffer:
    """Safe to use from several threads."""

    def __init__(self) -> None:
        # Pages that are never written take no memory.
        self._memory = np.empty((MEMORY_CHUNK_COUNT, *_CHUNK_SHAPE), np.uint8)
        with tempfile.TemporaryFile() as file:
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._slots: dict[ChunkIndex, int] = {}
        self._next_slots = count()

    def __contains__(self, index: ChunkIndex) -> bool:
        return index in self._slots

    def add_chunks(self, chunks: dict[ChunkIndex, RgbArray]) -> None:
        """Chunks that exceed the memory are dropped if the temporary directory is nearly full."""
        has_disk_space = shutil.disk_usage(tempfile.gettempdir()).free >= _MIN_FREE_BYTES
        for index, rgb in chunks.items():
            if (slot := next(self._next_slots)) < len(self._memory):
                self._memory[slot] = rgb
                self._slots[index] = slot
            elif has_disk_space:
                data = np.ascontiguousarray(rgb).data
                if os.pwrite(self._descriptor, data, self._get_offset(slot)) == _CHUNK_BYTES:
                    self._slots[index] = slot

    def find_chunk(self, index: ChunkIndex) -> RgbArray | None:
        """The caller must not modify the chunk."""
        if (slot := self._slots.get(index)) is None:
            return None
        if slot < len(self._memory):
            return np.asarray(self._memory[slot])
        rgb = np.empty(_CHUNK_SHAPE, np.uint8)
        os.preadv(self._descriptor, [rgb.data], self._get_offset(slot))
        return rgb

    def _get_offset(self, slot: int) -> int:
        return (slot - len(self._memory)) * _CHUNK_BYTES
