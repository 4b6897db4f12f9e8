"""Length units as OME, OME-Zarr and ImageJ write them."""

MICROMETERS_PER_UNIT = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-3),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e4),
    **dict.fromkeys(("m", "meter", "metre"), 1e6),
}


def convert_pixel_size(x: float, y: float, x_unit: str, y_unit: str) -> tuple[float, float] | None:
    """Return (x, y) in micrometres, or None if a unit is not a length or a size is not positive."""
    x *= MICROMETERS_PER_UNIT.get(x_unit.lower(), 0)
    y *= MICROMETERS_PER_UNIT.get(y_unit.lower(), 0)
    return (x, y) if x > 0 and y > 0 else None
