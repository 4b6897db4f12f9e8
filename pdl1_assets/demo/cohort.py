"""The demo's slides: synthetic ones with known scores, one that must be held, and one real image."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from pathlib import Path

from pdl1_assets.demo.sites import create_site_slides
from pdl1_assets.demo.synthetic_slides import (
    PALE_PALETTE,
    SyntheticCells,
    SyntheticSlide,
    generate_breast_slide,
    generate_carcinoma_slide,
    generate_lymphoma_slide,
)
from pdl1_assets.slides.writing import write_svs
from pdl1_assets.store.atomic import write_atomically

BREAST, LYMPHOMA, LUNG, GASTRIC = "demo-breast", "demo-dlbcl", "demo-lung", "demo-cps"
REVIEWED_SLIDES = ("synthetic-lung-01", "synthetic-gastric-01")
UNREVIEWED_SLIDE = "synthetic-lung-02"
"""The demo leaves this slide's cell review to its user."""
LUNG_ACCESSION = "DEMO-LUNG-1"
"""The lung slides are the blocks of this case."""
REAL_IMAGE = "real-colon-ihc"
# The image states no pixel size. This one fits the size of the nuclei.
REAL_IMAGE_MPP = 0.5
STUDY = create_site_slides(north=12, south=6)
"""The labelled slides of the demo's experiment."""


@dataclass(frozen=True)
class DemoSlide:
    name: str
    assay: str
    path: Path
    truth: float | None
    mpp: float | None = None
    site: str | None = None
    cells: SyntheticCells | None = None


SlideGenerator = Callable[[], SyntheticSlide]


def get_slide_generators() -> dict[str, tuple[str, SlideGenerator]]:
    lymphoma = {
        f"synthetic-dlbcl-{number:02}": (LYMPHOMA, partial(generate_lymphoma_slide, tps, seed=100 + number))
        for number, tps in enumerate((0, 2, 12, 25, 40, 60, 75, 95), start=1)
    }
    breast = {
        f"synthetic-breast-{number:02}": (BREAST, partial(generate_breast_slide, ic, seed=200 + number))
        for number, ic in enumerate((0, 0.3, 3, 10), start=1)
    }
    faulty = partial(generate_breast_slide, 0, seed=300, palette=replace(PALE_PALETTE, background_dab=0.15))
    carcinoma = {
        "synthetic-lung-01": (LUNG, partial(generate_carcinoma_slide, 20, seed=501)),
        UNREVIEWED_SLIDE: (LUNG, partial(generate_carcinoma_slide, 60, seed=503)),
        "synthetic-gastric-01": (GASTRIC, partial(generate_carcinoma_slide, 2, seed=502, measure="cps")),
    }
    return {**lymphoma, **breast, "synthetic-breast-background": (BREAST, faulty), **carcinoma}


def list_slide_writers() -> list[Callable[[Path], DemoSlide]]:
    """Return a function for each slide, which writes it into a directory."""
    generators = get_slide_generators().items()
    return [
        *(
            partial(write_slide, name=name, assay=assay, generate=paint)
            for name, (assay, paint) in generators
        ),
        write_real_image,
        *(
            partial(write_slide, name=s.name, assay=BREAST, generate=s.generate_slide, site=s.site)
            for s in STUDY
        ),
    ]


def write_slide(
    directory: Path, name: str, assay: str, generate: SlideGenerator, site: str | None = None
) -> DemoSlide:
    """Write a deterministic SVS file, so that a repeated demo reuses the stored results."""
    synthetic, path = generate(), directory / f"{name}.svs"
    with write_atomically(path) as temporary_path:
        write_svs(temporary_path, synthetic.rgb, synthetic.mpp)
    return DemoSlide(name, assay, path, synthetic.truth, site=site, cells=synthetic.cells)


def write_real_image(directory: Path) -> DemoSlide:
    """Colon glands with DAB (not PD-L1), from the Center for Microscopy and Molecular Imaging.

    The file is scikit-image's sample `ihc.png`, which has no known copyright restrictions.
    """
    path = directory / f"{REAL_IMAGE}.png"
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(files("pdl1_assets.demo").joinpath("colon-ihc.png").read_bytes())
    return DemoSlide(REAL_IMAGE, LYMPHOMA, path, None, REAL_IMAGE_MPP)
