"""The mask of non-specific stain, and its configuration."""

from dataclasses import dataclass

from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.base import ConfigSection

ARTEFACT_MPP = 8.0


class ArtefactConfig(ConfigSection):
    """Whether non-specific stain is detected. The default is false under any `published` setting."""

    detect: bool = True


@dataclass(frozen=True)
class ArtefactMask:
    """[y, x] masks at ARTEFACT_MPP, which cover the whole tile grid."""

    excluded: BoolArray
    """Non-specific stain, which no score counts."""
    doubtful: BoolArray
    """Stain that may be specific. It is counted, and a score whose category depends on it has none."""
    obscured: BoolArray
    """The spots in `excluded` that may be stained cells. They must not decide the category either."""
