"""Write small slide files in scanner vendors' formats."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile
import zarr
from PIL import Image, ImageCms

from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets_tests.sections import DAB, HAEMATOXYLIN, render_densities

TILE = 128


def paint_field(seed, shape=(384, 512)):
    """Return smooth random patches of both stains, so that every field and region is distinct."""
    noise = np.random.default_rng(seed).normal(size=(shape[0] // 12, shape[1] // 12, 2))
    amounts = cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC).clip(0) * 0.3
    return render_densities(amounts[..., :1] * HAEMATOXYLIN + amounts[..., 1:] * DAB)


def downsample_image(rgb, factor):
    return cv2.resize(rgb, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def pad_to_tiles(rgb):
    return np.pad(rgb, (*((0, -side % TILE) for side in rgb.shape[:2]), (0, 0)), constant_values=255)


def encode_ycbcr(rgb):
    return np.ascontiguousarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]])


def read_slide(path, downsample=1):
    with open_slide_image(path) as image:
        return image.resample_to_mpp(1, downsample)[:, :]


def assert_pixels(actual, expected, tolerance=0):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).mean() <= tolerance


def create_wide_gamut_profile():
    """Return an ICC profile with sRGB's curves and BT.2020's primaries, adapted to D50."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.6735, 0.2790, -0.0019),
        b"gXYZ": (0.1657, 0.6753, 0.0300),
        b"bXYZ": (0.1250, 0.0456, 0.7968),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


def convert_to_wide_gamut(rgb):
    profiles = ImageCms.createProfile("sRGB"), io.BytesIO(create_wide_gamut_profile())
    return np.asarray(ImageCms.profileToProfile(Image.fromarray(rgb), *profiles))


def write_pages(path, *pages, **common):
    """Write a TIFF. Each of `pages` is (pixels, tifffile options that override `common`)."""
    with tifffile.TiffWriter(path) as tiff:
        for pixels, options in pages:
            tiff.write(pixels, **{"photometric": "rgb", "metadata": None} | common | options)
    return path


def describe_ome(name, mpp=None, **fields):
    sizes = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
    return {"metadata": {"Name": name} | sizes | fields, "tile": (TILE, TILE)}


def write_dicom(path, rgb, spacing_um, encoding="native", icc_profile=None):
    """Write one level of series 1.2.3, tagged as RGB regardless of `encoding`."""
    padded = pad_to_tiles(rgb)
    rows, columns = (side // TILE for side in padded.shape[:2])
    frames = [padded[y * TILE :, x * TILE :][:TILE, :TILE].copy() for y, x in np.ndindex(rows, columns)]
    syntax, encode = {
        "native": (pydicom.uid.ExplicitVRLittleEndian, None),
        "jpeg": (pydicom.uid.JPEGBaseline8Bit, lambda tile: imagecodecs.jpeg8_encode(tile, level=98)),
        "j2k": (pydicom.uid.JPEG2000Lossless, lambda tile: _encode_j2k(encode_ycbcr(tile))),
    }[encoding]
    data, measures, group, optical_path = (pydicom.Dataset() for _ in range(4))
    measures.PixelSpacing = [spacing_um / 1000] * 2
    group.PixelMeasuresSequence = [measures]
    if icc_profile:
        optical_path.ICCProfile = icc_profile
    data.update(
        {
            "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
            "SOPInstanceUID": pydicom.uid.generate_uid(),
            "SeriesInstanceUID": "1.2.3",
            "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            "DimensionOrganizationType": "TILED_FULL",
            "PhotometricInterpretation": "RGB",
            "SharedFunctionalGroupsSequence": [group],
            "OpticalPathSequence": [optical_path],
            "TotalPixelMatrixRows": rgb.shape[0],
            "TotalPixelMatrixColumns": rgb.shape[1],
            "Rows": TILE,
            "Columns": TILE,
            "NumberOfFrames": len(frames),
            "SamplesPerPixel": 3,
            "BitsAllocated": 8,
            "BitsStored": 8,
            "HighBit": 7,
            "PixelRepresentation": 0,
            "PlanarConfiguration": 0,
            "TotalPixelMatrixFocalPlanes": 1,
        }
    )
    encoded = pydicom.encaps.encapsulate([*map(encode, frames)]) if encode else np.array(frames).tobytes()
    data.add_new("PixelData", "OB", encoded)
    data.file_meta = pydicom.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.save_as(path, enforce_file_format=True)
    return path


def _encode_j2k(samples):
    return imagecodecs.jpeg2k_encode(samples, codecformat="j2k", mct=False)


def write_bif(path, rgb, overlaps, icc_profile=None):
    """Write a DP 200 file. `overlaps[row][column]` is the overlap with the left tile, in pixels."""
    rows, columns = np.shape(overlaps)
    lefts = np.arange(columns) * TILE - np.cumsum(overlaps, axis=1)
    frames = np.vstack(
        [np.hstack([rgb[y * TILE :][:TILE, x : x + TILE] for x in lefts[y]]) for y in range(rows)]
    )

    def get_tile_number(y, x):
        return (rows - 1 - y) * columns + (columns - x if (rows - 1 - y) % 2 else x + 1)

    joints = "".join(
        f'<TileJointInfo FlagJoined="1" Direction="LEFT" Tile1="{get_tile_number(y, x - 1)}" '
        f'Tile2="{get_tile_number(y, x)}" OverlapX="{overlaps[y][x]}" OverlapY="0"/>'
        for y, x in np.ndindex(rows, columns)
        if x
    )
    stitching = (
        f'<EncodeInfo Ver="2"><SlideStitchInfo><ImageInfo AOIScanned="1" NumRows="{rows}" '
        f'NumCols="{columns}">{joints}</ImageInfo></SlideStitchInfo>'
        '<AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>\0'
    )
    scanner = '<Metadata><iScan ScanRes="0.5" ScannerModel="VENTANA DP 200" UnitNumber="7"/></Metadata>'

    def build_options(description, xmp=None, **options):
        return {
            "description": description,
            "extratags": [(700, 1, None, xmp.encode())] if xmp else [],
        } | options

    return write_pages(
        path,
        (paint_field(9, (48, 96)), build_options("Label_Image", scanner)),
        (frames, build_options("level=0 mag=20", stitching, tile=(TILE, TILE), iccprofile=icc_profile)),
        (downsample_image(frames, 2), build_options("level=1 mag=10", tile=(TILE, TILE))),
    )


def write_ome_zarr(path, rgb, zarr_format=2, labels="RGB", factors=(1, 2)):
    group = zarr.create_group(path, zarr_format=zarr_format)
    datasets = []
    for index, factor in enumerate(factors):
        planes = np.moveaxis(downsample_image(rgb, factor), -1, 0)[["RGB".index(label) for label in labels]]
        group.create_array(str(index), data=planes, chunks=(1, TILE, TILE), fill_value=0)
        scale = {"type": "scale", "scale": [1, 500 * factor, 500 * factor]}
        datasets.append({"path": str(index), "coordinateTransformations": [scale]})
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "unit": "nanometer"} for name in "yx")]
    attributes = {
        "multiscales": [{"axes": axes, "datasets": datasets}],
        "omero": {"channels": [{"label": label} for label in labels]},
    }
    group.attrs.update({"ome": attributes} if zarr_format == 3 else attributes)
    return path


def write_czi(path, scenes, compression="uncompressed:"):
    """`scenes` maps each scene's (x, y) on the glass to its pixels."""
    from pylibCZIrw.czi import create_czi

    with create_czi(str(path), compression_options=compression) as document:
        for index, (location, rgb) in enumerate(scenes.items()):
            document.write(rgb[..., ::-1].copy(), location=location, scene=index)
        document.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6)
    return path
