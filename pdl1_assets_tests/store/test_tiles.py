"""The tile store gives the scan's pixels for all tissue, whatever happens to its files."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.analysis.tissue.grid import TILE_PX, get_grid_shape
from pdl1_assets.analysis.tissue.morphology import dilate_mask
from pdl1_assets.domain.tissue import TISSUE_MARGIN_UM
from pdl1_assets.store import chunk_buffer
from pdl1_assets.store.tiles import TileStore


class Scan:
    def __init__(self, rgb):
        self.rgb, self.open_count = rgb, 0

    @contextmanager
    def open(self):
        self.open_count += 1
        yield self.rgb

    def open_store(self, directory, keep_decoded=False):
        return TileStore(
            directory, "a" * 64, self.rgb.shape, self.open, lambda: None, keep_decoded=keep_decoded
        )


def create_noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


@given(st.integers(1, 2200), st.integers(1, 400), st.floats(0, 0.5), st.booleans(), st.booleans())
def test_tissue_is_exact_and_glass_is_the_overview(tmp_path_factory, height, width, fraction, keep, is_flat):
    directory, scan = tmp_path_factory.mktemp("store"), Scan(create_noise(height, width))
    if is_flat:
        scan.rgb[height // 8 :] = 200
    tissue = np.random.default_rng(1).random(get_grid_shape(scan.rgb.shape)) < fraction
    is_exact = dilate_mask(tissue.repeat(TILE_PX, 0).repeat(TILE_PX, 1), TISSUE_MARGIN_UM)[:height, :width]
    store = scan.open_store(directory, keep)
    store.replace_files(scan.rgb)
    assert np.array_equal(store.open_scan_pixels().tiles[:, :], scan.rgb)
    enlarged = store.overview[:, :].repeat(4, 0).repeat(4, 1)[:height, :width]
    expected = np.where(is_exact[..., None], scan.rgb, enlarged)
    assert np.array_equal(store.open_tissue_pixels(tissue).tiles[:, :], expected)
    open_count, window = scan.open_count, np.s_[height // 3 : height + 9, width // 2 : width]
    assert np.array_equal(
        scan.open_store(directory).open_tissue_pixels(tissue).tiles[window], expected[window]
    )
    assert scan.open_count == open_count


@pytest.mark.parametrize("memory_chunk_count", [0, 1, 16])
def test_a_run_decodes_the_scan_once_and_stores_no_glass(tmp_path, monkeypatch, memory_chunk_count):
    monkeypatch.setattr(chunk_buffer, "MEMORY_CHUNK_COUNT", memory_chunk_count)
    scan, tissue = Scan(create_noise(1024, 1024)), np.zeros((16, 16), bool)
    tissue[2:5, 2:5] = True
    store = scan.open_store(tmp_path, keep_decoded=True)
    store.replace_files(scan.rgb)
    assert np.array_equal(store.open_tissue_pixels(tissue).tiles[96:352, 96:352], scan.rgb[96:352, 96:352])
    assert np.array_equal(store.open_scan_pixels().tiles[:, :], scan.rgb)
    assert scan.open_count == 0
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 0.14 * scan.rgb.size


def test_a_larger_tissue_mask_rebuilds_the_store(tmp_path):
    scan, tissue = Scan(create_noise(300, 300)), np.zeros((5, 5), bool)
    tissue[0, 0] = True
    scan.open_store(tmp_path).open_tissue_pixels(tissue).tiles[:, :]
    assert np.array_equal(
        scan.open_store(tmp_path).open_tissue_pixels(~tissue | tissue).tiles[:, :], scan.rgb
    )


def flip_byte(content, fraction):
    position = int(fraction * (len(content) - 1))
    return content[:position] + bytes([content[position] ^ 0xFF]) + content[position + 1 :]


@pytest.mark.parametrize("name", ["tissue", "overview"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: bytes(4096) + content[4096:],
        *(lambda content, at=at: flip_byte(content, at) for at in (0, 0.3, 0.999, 1)),
    ],
)
def test_a_damaged_file_is_rebuilt(tmp_path, name, damage):
    scan, tissue = Scan(create_noise(300, 300)), np.ones((5, 5), bool)
    pixels = scan.open_store(tmp_path).open_tissue_pixels(tissue)
    expected = pixels.tiles[:, :], pixels.overview[:, :]
    (path,) = tmp_path.glob(f"{name}-*")
    path.write_bytes(damage(content := path.read_bytes()))
    pixels = scan.open_store(tmp_path).open_tissue_pixels(tissue)
    assert all(map(np.array_equal, (pixels.tiles[:, :], pixels.overview[:, :]), expected))
    assert len(path.read_bytes()) == pytest.approx(len(content), abs=50)
