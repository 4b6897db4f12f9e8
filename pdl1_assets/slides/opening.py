"""Open any supported file as a SlideImage in sRGB, or say why that is not possible."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pdl1_assets.domain.errors import ErrorCode, InputError
from pdl1_assets.slides.color import apply_color_profile
from pdl1_assets.slides.errors import DamagedFileError
from pdl1_assets.slides.image import SlideImage
from pdl1_assets.slides.readers import detect_reader

MAX_SIDE_PX = 1_000_000


@contextmanager
def open_slide_image(path: Path) -> Iterator[SlideImage]:
    with ExitStack() as resources:
        reader = detect_reader(path)
        try:
            image = reader.open(path, resources)
        except (InputError, ImportError, MemoryError):
            raise
        except PermissionError as error:
            message = f"The file {error.filename} cannot be read. Check its permissions."
            raise InputError(message, ErrorCode.UNREADABLE) from error
        except Exception as error:  # every parser has error types of its own
            raise DamagedFileError(error) from error
        base = image.levels[0]
        if max(base.height, base.width) > MAX_SIDE_PX:
            raise InputError(
                f"The file claims {base.width:,} x {base.height:,} px, over the limit of {MAX_SIDE_PX:,} "
                "a side. Its header is probably damaged: export it again.",
                ErrorCode.DAMAGED,
            )
        yield apply_color_profile(image)
