"""A slide's tile store: a cache of its overview and its tissue, rebuilt from the scan on demand."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, product
from pathlib import Path
from threading import RLock

import cv2
import numba
import numpy as np

from pdl1_assets.analysis.blocks import Window, list_windows, map_blocks, scale_window
from pdl1_assets.analysis.tissue.downsampling import OVERVIEW_DOWNSAMPLE, average_color_squares
from pdl1_assets.analysis.tissue.grid import TILE_PX, get_grid_shape, sum_grid_squares
from pdl1_assets.analysis.tissue.morphology import dilate_mask
from pdl1_assets.domain.arrays import BoolArray, LazyImage, RgbArray
from pdl1_assets.domain.tissue import TILE_STORE_MPP, TISSUE_MARGIN_UM, SlidePixels
from pdl1_assets.store.chunk_buffer import ChunkBuffer
from pdl1_assets.store.pixel_files import CHUNK_PX, ChunkIndex, DamagedPixelFileError, PixelFile, encode_chunk

SCAN_WINDOW_PX = 2048
"""Resampled pixels depend on the window that is read, so changing this changes scores."""
SQUARE_PX = round(TISSUE_MARGIN_UM / TILE_STORE_MPP)
"""The side of the squares that the store keeps or omits."""
_CHUNK_SQUARES = CHUNK_PX // SQUARE_PX
_MAX_GLASS_CONTRAST = 8
_RUN_OVERVIEW_CHUNKS, _OTHER_OVERVIEW_CHUNKS = 256, 4

OpenScan = Callable[[], AbstractContextManager[LazyImage]]
EncodedChunks = list[tuple[ChunkIndex, bytes]]


@dataclass(frozen=True, eq=False)
class ChunkedImage:
    shape: tuple[int, ...]
    read_chunk: Callable[[ChunkIndex], RgbArray]

    def __getitem__(self, window: Window, /) -> RgbArray:
        (top, bottom, _), (left, right, _) = (
            window[0].indices(self.shape[0]),
            window[1].indices(self.shape[1]),
        )
        rgb = np.empty((max(bottom - top, 0), max(right - left, 0), 3), np.uint8)
        for row, column in _list_chunks(np.s_[top:bottom, left:right]) if rgb.size else ():
            y, x = row * CHUNK_PX - top, column * CHUNK_PX - left
            target = rgb[max(y, 0) : y + CHUNK_PX, max(x, 0) : x + CHUNK_PX]
            source = self.read_chunk((row, column))[max(-y, 0) :, max(-x, 0) :]
            target[:] = source[: target.shape[0], : target.shape[1]]
        return rgb


class TileStore:
    """Safe to read from several threads, and while other processes prune or rebuild the same store.

    `open_scan` gives the scan at TILE_STORE_MPP, with `shape`. `on_write` is called after a file is written.
    With `keep_decoded`, the chunks that it decodes are kept until `release`.
    """

    def __init__(
        self,
        directory: Path,
        fingerprint: str,
        shape: tuple[int, ...],
        open_scan: OpenScan,
        on_write: Callable[[], None],
        *,
        keep_decoded: bool,
    ) -> None:
        self._directory, self._stem, self._shape = directory, fingerprint[:16], shape
        self._open_scan, self._on_write = open_scan, on_write
        self._buffer = ChunkBuffer() if keep_decoded else None
        self._files: dict[str, PixelFile] = {}
        # A read on another thread may rebuild a file, which needs this thread's settings.
        self._lock, self._context = RLock(), copy_context()
        self._read_overview_chunk = lru_cache(
            _RUN_OVERVIEW_CHUNKS if keep_decoded else _OTHER_OVERVIEW_CHUNKS
        )(partial(self._read_chunk, "overview", self._get_overview_file))
        self.overview = ChunkedImage(
            (*get_grid_shape(shape, OVERVIEW_DOWNSAMPLE), 3), self._read_overview_chunk
        )

    def release(self) -> None:
        """Free the memory and close the files now, since reference cycles would delay that."""
        with self._lock:
            self._buffer = None
            self._files.clear()
            self._read_overview_chunk.cache_clear()

    def replace_files(self, image: LazyImage) -> None:
        """Write the overview of `image`, which reveals damage anywhere in it. The tissue is not known yet."""
        for path in self._directory.glob("*"):
            path.unlink(missing_ok=True)
        self._files.clear()
        self._write_overview(lambda: nullcontext(image), self._buffer)

    def open_tissue_pixels(self, tissue: BoolArray) -> SlidePixels:
        """Pixels beyond TISSUE_MARGIN_UM of the tiles in `tissue` are those of the enlarged overview."""
        squares = np.zeros(np.multiply(get_grid_shape(self._shape, CHUNK_PX), _CHUNK_SQUARES), bool)
        expanded = tissue.repeat(TILE_PX // SQUARE_PX, axis=0).repeat(TILE_PX // SQUARE_PX, axis=1)
        squares[: expanded.shape[0], : expanded.shape[1]] = expanded
        squares = dilate_mask(squares, 1)
        checked_files: list[PixelFile | None] = [None]

        def get_file() -> PixelFile:
            with self._lock:
                if (file := self._files.get("tissue")) is None or file is not checked_files[0]:
                    file = checked_files[0] = self._get_tissue_file(squares)
                return file

        def read_chunk(index: ChunkIndex) -> RgbArray:
            is_kept = _get_chunk_squares(squares, index)
            if is_kept.any():
                get_file()
                rgb = self._buffer.find_chunk(index) if self._buffer else None
                rgb = self._read_chunk("tissue", get_file, index) if rgb is None else rgb
            else:
                rgb = np.empty((CHUNK_PX, CHUNK_PX, 3), np.uint8)
            if not is_kept.all():
                coarse = self.overview[scale_window(_get_chunk_window(index), 1 / OVERVIEW_DOWNSAMPLE)]
                _fill_omitted_squares(rgb := rgb.copy(), np.ascontiguousarray(is_kept), coarse)
            return rgb

        return SlidePixels(ChunkedImage(self._shape, read_chunk), self.overview)

    def open_scan_pixels(self) -> SlidePixels:
        """Every pixel is exact, glass too. Chunks that this store has not decoded are read from the scan."""

        @lru_cache(maxsize=2)
        def decode_window(top: int, left: int) -> dict[ChunkIndex, RgbArray]:
            window = np.s_[top : top + SCAN_WINDOW_PX, left : left + SCAN_WINDOW_PX]
            with self._open_scan() as image:
                chunks = _split_chunks(image[window], window)
            if self._buffer:
                self._buffer.add_chunks({key: rgb for key, rgb in chunks.items() if key not in self._buffer})
            return chunks

        def read_chunk(index: ChunkIndex) -> RgbArray:
            if self._buffer and (rgb := self._buffer.find_chunk(index)) is not None:
                return rgb
            corner = (position * CHUNK_PX // SCAN_WINDOW_PX * SCAN_WINDOW_PX for position in index)
            with self._lock:
                return self._context.copy().run(decode_window, *corner)[index]

        return SlidePixels(ChunkedImage(self._shape, read_chunk), self.overview)

    def _get_path(self, name: str) -> Path:
        return self._directory / f"{name}-{self._stem}.chunks"

    def _read_chunk(self, name: str, get_file: Callable[[], PixelFile], index: ChunkIndex) -> RgbArray:
        file = get_file()
        try:
            return file.read_chunk(index)
        except DamagedPixelFileError:
            with self._lock:
                if self._files.get(name) is file:
                    self._get_path(name).unlink(missing_ok=True)
                    del self._files[name]
            return get_file().read_chunk(index)

    def _find_file(self, name: str) -> PixelFile | None:
        if name not in self._files and (file := PixelFile.find(self._get_path(name))):
            self._files[name] = file
        return self._files.get(name)

    def _get_overview_file(self) -> PixelFile:
        with self._lock:
            if not self._find_file("overview"):
                self._context.copy().run(self._write_overview, self._open_scan, self._buffer)
            return self._files["overview"]

    def _get_tissue_file(self, squares: BoolArray) -> PixelFile:
        if (file := self._find_file("tissue")) is None or (squares & ~file.mask).any():
            self._context.copy().run(self._write_tissue, squares)
        return self._files["tissue"]

    def _write_overview(self, open_scan: OpenScan, buffer: ChunkBuffer | None) -> None:
        def reduce_window(image: LazyImage, window: Window) -> EncodedChunks:
            rgb = image[window]
            coarse = average_color_squares(rgb)
            if buffer:
                is_near_tissue = _find_chunks_near_tissue(coarse).ravel()
                chunks = _split_chunks(rgb, window).items()
                buffer.add_chunks(
                    dict(item for item, keep in zip(chunks, is_near_tissue, strict=True) if keep)
                )
            chunks = _split_chunks(coarse, scale_window(window, 1 / OVERVIEW_DOWNSAMPLE)).items()
            return [(index, encode_chunk(chunk)) for index, chunk in chunks]

        def iterate_windows() -> Iterator[EncodedChunks]:
            with open_scan() as image:
                yield from map_blocks(
                    partial(reduce_window, image), list_windows(self._shape, SCAN_WINDOW_PX)
                )

        self._write_file("overview", iterate_windows(), np.ones(0, bool))

    def _write_tissue(self, squares: BoolArray) -> None:
        buffer, is_chunk_kept = self._buffer or ChunkBuffer(), sum_grid_squares(squares, _CHUNK_SQUARES) > 0
        if not self._find_file("overview"):
            self._write_overview(self._open_scan, buffer)

        def list_kept_chunks(window: Window) -> list[ChunkIndex]:
            return [index for index in _list_chunks(window) if is_chunk_kept[index]]

        def is_decoded(window: Window) -> bool:
            return all(index in buffer for index in list_kept_chunks(window))

        def encode_window(image: LazyImage | None, window: Window) -> EncodedChunks:
            decoded = {} if image is None or is_decoded(window) else _split_chunks(image[window], window)
            decoded = {index: decoded[index] for index in list_kept_chunks(window) if index in decoded}
            if self._buffer:
                buffer.add_chunks({index: rgb for index, rgb in decoded.items() if index not in buffer})
            encoded = []
            for index in list_kept_chunks(window):
                rgb = decoded[index] if decoded else buffer.find_chunk(index)
                assert rgb is not None
                if not (is_kept := _get_chunk_squares(squares, index)).all():
                    rgb = rgb * is_kept.repeat(SQUARE_PX, 0).repeat(3 * SQUARE_PX, 1).reshape(rgb.shape)
                encoded.append((index, encode_chunk(rgb)))
            return encoded

        def iterate_windows() -> Iterator[EncodedChunks]:
            windows = [
                window for window in list_windows(self._shape, SCAN_WINDOW_PX) if list_kept_chunks(window)
            ]
            with nullcontext() if all(map(is_decoded, windows)) else self._open_scan() as image:
                yield from map_blocks(partial(encode_window, image), windows)

        self._write_file("tissue", iterate_windows(), squares)

    def _write_file(self, name: str, windows: Iterator[EncodedChunks], mask: BoolArray) -> None:
        """`windows` closes the scan before it ends, so a scan that changed meanwhile leaves no file."""
        self._directory.mkdir(parents=True, exist_ok=True)
        self._files[name] = PixelFile.write(self._get_path(name), chain.from_iterable(windows), mask)
        self._on_write()


def _list_chunks(window: Window) -> list[ChunkIndex]:
    rows, columns = (range(span.start // CHUNK_PX, -(-span.stop // CHUNK_PX)) for span in window)
    return list(product(rows, columns))


def _get_chunk_window(index: ChunkIndex) -> Window:
    rows, columns = (slice(position * CHUNK_PX, (position + 1) * CHUNK_PX) for position in index)
    return rows, columns


def _get_chunk_squares(squares: BoolArray, index: ChunkIndex) -> BoolArray:
    top, left = index[0] * _CHUNK_SQUARES, index[1] * _CHUNK_SQUARES
    return squares[top : top + _CHUNK_SQUARES, left : left + _CHUNK_SQUARES]


def _split_chunks(rgb: RgbArray, window: Window) -> dict[ChunkIndex, RgbArray]:
    """Return, in row order, the whole chunks of the pixels `rgb`, which start at the corner of `window`."""
    padded = _pad_image(rgb, CHUNK_PX, cv2.BORDER_CONSTANT)
    first_row, first_column = (span.start // CHUNK_PX for span in window)
    return {
        (first_row + row, first_column + column): padded[_get_chunk_window((row, column))]
        for row, column in np.ndindex(get_grid_shape(rgb.shape, CHUNK_PX))
    }


def _pad_image(rgb: RgbArray, multiple: int, border: int = cv2.BORDER_REPLICATE) -> RgbArray:
    bottom, right = (-side % multiple for side in rgb.shape[:2])
    return (
        np.asarray(cv2.copyMakeBorder(rgb, 0, bottom, 0, right, border), np.uint8) if bottom or right else rgb
    )


def _find_chunks_near_tissue(overview: RgbArray) -> BoolArray:
    """Return a guess for each chunk at TILE_STORE_MPP. A wrong guess costs only time."""
    side = CHUNK_PX // OVERVIEW_DOWNSAMPLE
    green = _pad_image(np.ascontiguousarray(overview[..., 1]), side)
    chunks = green.reshape(-1, side, green.shape[1] // side, side)
    contrast = chunks.max(axis=1).max(axis=2) - chunks.min(axis=1).min(axis=2)
    return dilate_mask(contrast > _MAX_GLASS_CONTRAST, 1)


@numba.njit(cache=True, nogil=True)
def _fill_omitted_squares(rgb: RgbArray, is_kept: BoolArray, overview: RgbArray) -> None:
    """Overwrite the squares of the chunk `rgb` that are not kept with its enlarged `overview`."""
    side = OVERVIEW_DOWNSAMPLE
    for y in range(overview.shape[0]):
        for x in range(overview.shape[1]):
            if not is_kept[y * side // SQUARE_PX, x * side // SQUARE_PX]:
                red, green, blue = overview[y, x, 0], overview[y, x, 1], overview[y, x, 2]
                for row in range(y * side, (y + 1) * side):
                    for column in range(x * side, (x + 1) * side):
                        rgb[row, column, 0], rgb[row, column, 1], rgb[row, column, 2] = red, green, blue
