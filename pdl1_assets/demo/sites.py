"""Synthetic breast slides from two sites whose colours differ, some with a brown artefact."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from pdl1_assets.demo.synthetic_slides import PALE_PALETTE, Palette, SyntheticSlide, generate_breast_slide

SITES = {
    "north": PALE_PALETTE,
    "south": Palette(
        glass=(238, 240, 243), haematoxylin=(0.64, 0.7, 0.31), counterstain=0.62, dab_strength=0.85
    ),
}
ARTEFACT_RADIUS_UM = 44
ARTEFACT_TRANSMITTANCE = (0.56, 0.42, 0.32)


@dataclass(frozen=True)
class SiteSlide:
    name: str
    site: str
    ic: float
    seed: int
    has_artefact: bool = False
    side_um: int = 640

    @property
    def artefact(self) -> shapely.Polygon:
        """In micrometres, which are this slide's pixels."""
        x, y = self.side_um * np.random.default_rng(self.seed).uniform(0.35, 0.65, 2)
        return shapely.Point(x, y).buffer(ARTEFACT_RADIUS_UM)

    def generate_slide(self) -> SyntheticSlide:
        synthetic = generate_breast_slide(self.ic, self.seed, side_um=self.side_um, palette=SITES[self.site])
        if not self.has_artefact:
            return synthetic
        y, x = np.indices(synthetic.rgb.shape[:2])
        centre = self.artefact.centroid
        coverage = np.clip((ARTEFACT_RADIUS_UM - np.hypot(x - centre.x, y - centre.y)) / 12, 0, 1)
        rgb = synthetic.rgb * np.power(ARTEFACT_TRANSMITTANCE, coverage[..., None])
        return replace(synthetic, rgb=rgb.astype(np.uint8))


def create_site_slides(**counts: int) -> list[SiteSlide]:
    """Return `counts[site]` slides per site. Every second is positive; every fifth has an artefact."""
    rng = np.random.default_rng(0)
    site_numbers = [(site, number) for site, count in counts.items() for number in range(1, count + 1)]
    return [
        SiteSlide(
            f"synthetic-{site}-{number:02}",
            site,
            rng.uniform(2, 9) if number % 2 else rng.uniform(0, 0.4),
            seed=400 + index,
            has_artefact=number % 5 == 2,
        )
        for index, (site, number) in enumerate(site_numbers)
    ]
