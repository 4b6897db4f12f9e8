"""The colours of cells and stain, in the viewer and in QuPath.

They differ from each other, from DAB's brown and from haematoxylin's blue with any colour vision.
"""

Rgb = tuple[int, int, int]

POSITIVE: Rgb = (255, 225, 0)
NEGATIVE: Rgb = (0, 240, 230)
NOT_COUNTED: Rgb = (38, 42, 48)

CLASS_COLORS: tuple[Rgb, ...] = ((230, 0, 150), (0, 200, 120), (255, 225, 0), NOT_COUNTED)
"""In the order of CLASS_NAMES."""
