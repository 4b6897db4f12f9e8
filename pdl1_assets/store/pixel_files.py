"""An RGB image in one file, in chunks that are compressed without loss. Any chunk may be absent.

The file holds the chunks, then an index, then the index's position. Each chunk and the index have a checksum.
"""

import io
import os
import resource
import weakref
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
import numpy as np
import zstandard

from pdl1_assets.domain.arrays import BoolArray, RgbArray
from pdl1_assets.store.atomic import get_temporary_path

CHUNK_PX = 256
ChunkIndex = tuple[int, int]
_POSITION_BYTES = 8
_CHROMA_OFFSET = 8
_CHANNEL_BITS = 255 | 255 << 10 | 255 << 20
# Residuals hardly repeat, so the search for matches is minimal. Huffman coding does the work.
_COMPRESSION = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=16, write_checksum=1
)


class DamagedPixelFileError(Exception):
    pass


class PixelFile:
    """Safe to read from several threads, and after the file has been deleted."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)
        _raise_open_file_limit()
        end = os.fstat(descriptor).st_size - _POSITION_BYTES
        start = int.from_bytes(os.pread(descriptor, _POSITION_BYTES, max(end, 0)))
        with np.load(io.BytesIO(self._decompress(min(start, max(end, 0)), end))) as index:
            self._extents = {
                (row, column): (start, end) for row, column, start, end in index["chunks"].tolist()
            }
            self.mask: BoolArray = index["mask"]

    @classmethod
    def find(cls, path: Path) -> "PixelFile | None":
        """Return None if the file is missing, or if its index is damaged."""
        try:
            return cls(os.open(path, os.O_RDONLY))
        except (FileNotFoundError, DamagedPixelFileError):
            return None

    @classmethod
    def write(cls, path: Path, chunks: Iterable[tuple[ChunkIndex, bytes]], mask: BoolArray) -> "PixelFile":
        """Write `chunks` from `encode_chunk`, and the caller's `mask` of what they hold.

        The file is not flushed to disk, since the checksums reveal what a crash has lost.
        """
        temporary_path, extents = get_temporary_path(path), []
        try:
            with temporary_path.open("x+b") as file:
                for chunk_index, data in chunks:
                    extents.append((*chunk_index, file.tell(), file.tell() + len(data)))
                    file.write(data)
                np.savez(index := io.BytesIO(), chunks=np.array(extents, np.int64), mask=mask)
                file.write(_compress(index.getvalue()) + file.tell().to_bytes(_POSITION_BYTES))
                file.flush()
                with suppress(FileNotFoundError):  # pruned meanwhile
                    temporary_path.replace(path)
                return cls(os.dup(file.fileno()))
        finally:
            temporary_path.unlink(missing_ok=True)

    def read_chunk(self, index: ChunkIndex) -> RgbArray:
        """Return [CHUNK_PX, CHUNK_PX, 3] pixels."""
        residuals = np.frombuffer(self._decompress(*self._extents[index]), np.uint8)
        return np.asarray(_restore_pixels(residuals.reshape(3, CHUNK_PX, CHUNK_PX))).reshape(
            CHUNK_PX, CHUNK_PX, 3
        )

    def _decompress(self, start: int, end: int) -> bytes:
        decompressor = zstandard.ZstdDecompressor().decompressobj()
        try:
            data = decompressor.decompress(os.pread(self._descriptor, max(end - start, 0), start))
        except zstandard.ZstdError as error:
            raise DamagedPixelFileError from error
        if not (decompressor.eof and data):
            raise DamagedPixelFileError
        return data


def encode_chunk(rgb: RgbArray) -> bytes:
    """Compress [CHUNK_PX, CHUNK_PX, 3] pixels."""
    return _compress(_compute_residuals(np.ascontiguousarray(rgb).reshape(CHUNK_PX, -1)).data)


def _compress(data: bytes | memoryview) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(data)


@cache
def _raise_open_file_limit() -> None:
    """An experiment keeps the files of all its slides open."""
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


# A residual is a pixel minus (left + above - above left), modulo 256. The planes hold the residuals of green,
# then the low and the high halves of those of red - green and blue - green. These are small, so that with
# _CHROMA_OFFSET the last plane is nearly all zero.


@numba.njit(cache=True, nogil=True)
def _compute_residuals(rows: RgbArray) -> RgbArray:
    planes = np.empty((3, CHUNK_PX, CHUNK_PX), np.uint8)
    steps, above = np.zeros(3 * CHUNK_PX + 3, np.uint8), np.zeros(3 * CHUNK_PX, np.uint8)
    for y in range(CHUNK_PX):
        row, greens, lows, highs = rows[y], planes[0, y], planes[1, y], planes[2, y]
        for i in range(3 * CHUNK_PX):
            steps[i + 3], above[i] = row[i] - above[i], row[i]
        for x in range(CHUNK_PX):
            green = steps[3 * x + 4] - steps[3 * x + 1]
            red = np.uint8(steps[3 * x + 3] - steps[3 * x] - green + _CHROMA_OFFSET)
            blue = np.uint8(steps[3 * x + 5] - steps[3 * x + 2] - green + _CHROMA_OFFSET)
            greens[x], lows[x], highs[x] = green, red & 15 | blue << 4, red >> 4 | blue & 240
    return planes


@numba.njit(cache=True, nogil=True)
def _restore_pixels(planes: RgbArray) -> RgbArray:
    rows = np.empty((CHUNK_PX, 3 * CHUNK_PX), np.uint8)
    # One pixel in each word, with room for the carries, so that one addition sums all three channels.
    words = np.zeros(CHUNK_PX, np.uint32)
    sums = np.empty(CHUNK_PX, np.uint32)
    for y in range(CHUNK_PX):
        row, greens, lows, highs = rows[y], planes[0, y], planes[1, y], planes[2, y]
        for x in range(CHUNK_PX):
            red = np.uint8((lows[x] & 15 | highs[x] << 4) + greens[x] - _CHROMA_OFFSET)
            blue = np.uint8((lows[x] >> 4 | highs[x] & 240) + greens[x] - _CHROMA_OFFSET)
            words[x] = (words[x] + (red | np.uint32(greens[x]) << 10 | np.uint32(blue) << 20)) & _CHANNEL_BITS
        total = np.uint32(0)
        for x in range(CHUNK_PX):
            sums[x] = total = np.uint32((total + words[x]) & _CHANNEL_BITS)
        for x in range(CHUNK_PX):
            row[3 * x], row[3 * x + 1], row[3 * x + 2] = sums[x], sums[x] >> 10, sums[x] >> 20
    return rows
