"""Sections 4.1 and 4.2 of Cignoni et al. (arXiv 2404.10175), tile by tile and with no shortcut.

`read_tile(row, column)` returns a tile's RGB pixels, and `grid` is the number of rows and columns.
"""

import numpy as np
from scipy import ndimage
from skimage.color import deltaE_ciede2000, rgb2lab

WHITE = (238, 238, 238)
BASE_BROWN = (117.3, 88.9, 67.3)


def compute_color_distance(color, rgb):
    reference = rgb2lab(np.array([[color]]) / 255)
    return deltaE_ciede2000(np.broadcast_to(reference, rgb.shape), rgb2lab(rgb))


def compute_paper_roi(read_tile, grid, f_roi=0.85):
    count = total = total_of_squares = 0
    for row, column in np.ndindex(grid):
        distance = compute_color_distance(WHITE, read_tile(row, column))
        count += distance.size
        total += distance.sum()
        total_of_squares += (distance**2).sum()
    mean = total / count
    deviation = np.sqrt(total_of_squares / count - mean**2)

    mask = np.zeros(grid, bool)
    for row, column in np.ndindex(grid):
        distance = compute_color_distance(WHITE, read_tile(row, column))
        is_artefact = (np.abs(distance - mean) > 3 * deviation).mean() > 0.8
        mask[row, column] = not is_artefact and (distance < 5).mean() < f_roi

    square = np.ones((3, 3), bool)
    closed = ndimage.binary_erosion(ndimage.binary_dilation(mask, square), square, border_value=1)
    return ndimage.binary_dilation(ndimage.binary_erosion(closed, square, border_value=1), square)


def compute_paper_histogram(read_tile, roi):
    counts = np.zeros(100)
    for row, column in np.argwhere(roi):
        distance = compute_color_distance(BASE_BROWN, read_tile(int(row), int(column)))
        counts += np.histogram(distance, bins=100, range=(0, 100))[0]
    return 100 * counts / counts.sum()


def create_tile_reader(image):
    """Return `read_tile` and `grid` for an array at 1 um a pixel."""
    grid = -(-image.shape[0] // 64), -(-image.shape[1] // 64)
    return lambda row, column: image[64 * row : 64 * row + 64, 64 * column : 64 * column + 64], grid
