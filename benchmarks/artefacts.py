"""The artefact mask on real IHC, with and without synthetic artefacts: docs/artefacts.md."""

import os
import time
from collections import Counter
from pathlib import Path

import numpy as np

from pdl1_assets.analysis.artefacts.detection import detect_artefacts
from pdl1_assets.analysis.artefacts.evidence import SQUARE_PX
from pdl1_assets.analysis.tissue.stains import BROWN, classify_pixels
from pdl1_assets.domain.artefacts import ArtefactConfig
from pdl1_assets.domain.tissue import DabConfig
from pdl1_assets_tests.artefact_cases import ARTEFACTS, detect_in_image, paint_necrosis, score_with_mask
from pdl1_assets_tests.sections import create_slide_pixels, read_sp142_fields
from pdl1_assets_tests.stain_cases import fit_slide, read_non_nuclear_fields


def print_categories(data_directory: Path) -> None:
    fields = [(rgb, is_positive) for _, rgb, _, is_positive in read_sp142_fields(data_directory)]
    print("| Synthetic artefact | Negative fields | Positive fields |\n| --- | --- | --- |")
    for name, paint in {"none": np.copy, **ARTEFACTS}.items():
        counts: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
        for rgb, is_positive in fields:
            counts[is_positive][score_with_mask(paint(rgb)).category] += 1
        cells = [", ".join(f"{n} {category}" for category, n in c.most_common()) for c in counts.values()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_masked_specific_stain(data_directory: Path) -> None:
    print("\n| Real field | Brown pixels excluded | Doubtful |\n| --- | --- | --- |")
    unmasked_count = 0
    for name, rgb, _ in read_non_nuclear_fields(data_directory):
        mask = detect_in_image(rgb)
        rows, columns = np.nonzero(classify_pixels(rgb, fit_slide(rgb)[1], DabConfig()) == BROWN)
        counts = [m[rows // SQUARE_PX, columns // SQUARE_PX].sum() for m in (mask.excluded, mask.doubtful)]
        if any(counts):
            print(f"| {name} | {counts[0] / len(rows):.1%} | {counts[1] / len(rows):.1%} |")
        unmasked_count += not any(counts)
    print(f"| The other {unmasked_count} | 0 | 0 |\n")


def print_cpu_time(data_directory: Path) -> None:
    fields = {name: rgb[:640, :640] for name, rgb, *_ in read_sp142_fields(data_directory)}
    negative = fields["field-12.png"]
    for name, field in {
        "IC 0%": negative,
        "IC 25%": fields["field-07.png"],
        "necrosis": paint_necrosis(negative),
    }.items():
        rgb = np.tile(field, (10, 10, 1))
        pixels, (tissue, model) = create_slide_pixels(rgb), fit_slide(rgb)
        start = time.process_time()
        detect_artefacts(pixels, tissue.mask, model, ArtefactConfig())
        print(f"{name}: {time.process_time() - start:.2f} CPU seconds for 41 mm2 in memory")


def main() -> None:
    if not (directory_name := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped: PDL1_REFERENCE_DATA does not name the public reference data.")
        return
    data_directory = Path(directory_name)
    print_categories(data_directory)
    print_masked_specific_stain(data_directory)
    print_cpu_time(data_directory)
