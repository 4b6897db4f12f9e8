"""Prepare a lab's labelled images for training: resample them, and hold out some patients."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import cv2
import numpy as np

from pdl1_assets.analysis.learning.folds import assign_patient_folds
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.training import list_patient_slides
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.cells import LabelledField
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.training import PatientSlide, PointField

Field = TypeVar("Field", PointField, LabelledField)
_FINEST_MPP, _COARSEST_MPP = 0.1, 1.0


@dataclass(frozen=True)
class Split(Generic[Field]):
    training: list[Field]
    held_out: list[Field]
    slide_ids: list[str]
    """The registered slides that the training images were cut from."""


def split_fields(fields: Sequence[Field], seed: int) -> Split[Field]:
    """Hold out a fifth of the patients. An image of an unknown slide is grouped by its subdirectory."""
    with begin_transaction() as db:
        slides = list_patient_slides(db)
    origins = [_find_source_slides(field.name, slides) for field in fields]
    for field, origin in zip(fields, origins, strict=True):
        if any(slide.is_control for slide in origin):
            raise InputError(
                f"{field.name} is named after a control slide, and controls never train. Remove it."
            )
    patients = [
        origin[0].patient if origin else field.name.partition("/")[0]
        for field, origin in zip(fields, origins, strict=True)
    ]
    if len(set(patients)) < 2:
        raise InputError(
            "All the images are of one patient or subdirectory, so none can be held out. Add more."
        )
    folds = assign_patient_folds(patients, seed)
    used = {slide.slide_id for origin, fold in zip(origins, folds, strict=True) if fold for slide in origin}
    return Split(
        [field for field, fold in zip(fields, folds, strict=True) if fold],
        [field for field, fold in zip(fields, folds, strict=True) if not fold],
        sorted(used),
    )


def _find_source_slides(image: str, slides: Sequence[PatientSlide]) -> list[PatientSlide]:
    """Return the slides whose name or ID is the longest whole-word prefix of the path `image`."""
    prefixes = [image[: end.start()] for end in re.finditer(r"[\W_]|$", image)]
    for prefix in reversed(prefixes):
        if matches := [slide for slide in slides if prefix in (slide.name, slide.slide_id)]:
            return matches
    return []


def resample_field(field: Field, mpp: float, target_mpp: float) -> Field:
    if not _FINEST_MPP <= mpp <= _COARSEST_MPP:
        raise UsageError(
            f"--mpp is {mpp:g}, but must lie from {_FINEST_MPP} to {_COARSEST_MPP}: 40x is 0.25."
        )
    scale = mpp / target_mpp
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    rgb: RgbArray = np.asarray(
        cv2.resize(field.rgb, None, fx=scale, fy=scale, interpolation=interpolation), np.uint8
    )
    if isinstance(field, PointField):
        return PointField(field.name, rgb, field.points_px * scale)  # type: ignore[return-value, unused-ignore]
    labels = cv2.resize(
        field.labels.astype(np.int32), rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    return LabelledField(field.name, rgb, np.asarray(labels, np.int32))
