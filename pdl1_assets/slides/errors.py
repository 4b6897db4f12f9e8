"""Errors common to the slide readers. Only a file that is truncated or corrupt is called damaged."""

from pdl1_assets.domain.errors import ErrorCode, InputError

CONVERT_WITH_BIO_FORMATS = (
    "Export it from the scanner's software as SVS or pyramidal TIFF, or convert it with Bio-Formats: "
    "`bfconvert -noflat -tilex 512 -tiley 512 -compression LZW FILE slide.ome.btf`."
)
COPY_REMEDY = "Wait until it has been copied, or copy it again."


class DamagedFileError(InputError):
    def __init__(self, detail: object) -> None:
        super().__init__(f"The file is damaged or incomplete ({detail}). {COPY_REMEDY}", ErrorCode.DAMAGED)


class UnsupportedFormatError(InputError):
    def __init__(self, format_name: str, conversion: str = CONVERT_WITH_BIO_FORMATS) -> None:
        super().__init__(
            f"This file's format is not supported: {format_name}. {conversion}", ErrorCode.UNSUPPORTED
        )


class NotBrightfieldError(InputError):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"This is a fluorescence or multichannel scan, not brightfield RGB ({detail}). "
            "Submit the brightfield scan of the PD-L1 slide."
        )


class UnidentifiedImageError(InputError):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"The file holds an image that could not be identified as a pyramid level, a label, an "
            f"overview or a scene: {detail}. Export each scanned region as a file of its own."
        )
