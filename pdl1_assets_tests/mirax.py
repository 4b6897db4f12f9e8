"""Write a minimal MRXS that OpenSlide opens: one level with one image, offset from the origin."""

import struct

import imagecodecs

SLIDEDAT = """\
[GENERAL]
SLIDE_VERSION = 01.03
SLIDE_ID = test
IMAGENUMBER_X = 2
IMAGENUMBER_Y = 2
OBJECTIVE_MAGNIFICATION = 20
[HIERARCHICAL]
INDEXFILE = Index.dat
HIER_COUNT = 1
NONHIER_COUNT = 1
HIER_0_NAME = Slide zoom level
HIER_0_COUNT = 1
HIER_0_VAL_0_SECTION = LEVEL
NONHIER_0_NAME = Scan data layer
NONHIER_0_COUNT = 1
NONHIER_0_VAL_0 = ScanDataLayer_ScanMap
[DATAFILE]
FILE_COUNT = 1
FILE_0 = Data0000.dat
[LEVEL]
OVERLAP_X = 0
OVERLAP_Y = 0
MICROMETER_PER_PIXEL_X = {mpp}
MICROMETER_PER_PIXEL_Y = {mpp}
IMAGE_FORMAT = JPEG
IMAGE_FILL_COLOR_BGR = 16777215
DIGITIZER_WIDTH = {width}
DIGITIZER_HEIGHT = {height}
IMAGE_CONCAT_FACTOR = 0
"""
HEADER = b"01.02test"
IMAGE_INDEX = 3


def write_mrxs(path, rgb, mpp):
    jpeg, directory = imagecodecs.jpeg8_encode(rgb, level=90), path.with_suffix("")
    directory.mkdir()
    path.write_bytes(b"thumbnail")
    (directory / "Slidedat.ini").write_text(SLIDEDAT.format(mpp=mpp, width=rgb.shape[1], height=rgb.shape[0]))
    (directory / "Data0000.dat").write_bytes(jpeg)
    roots, levels, pages, page = (len(HEADER) + offset for offset in (0, 8, 12, 20))
    index_values = [levels, roots, pages, 0, page, 1, 0, IMAGE_INDEX, 0, len(jpeg), 0]
    (directory / "Index.dat").write_bytes(HEADER + struct.pack(f"<{len(index_values)}i", *index_values))
