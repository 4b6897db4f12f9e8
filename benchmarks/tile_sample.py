"""Measure the accuracy lost by training the autoencoder on a tile sample, on a synthetic cohort."""

import numpy as np

from benchmarks.harness import time_pdl1, use_temporary_home
from pdl1_assets.cli.printing import print_table
from pdl1_assets.demo.sites import SiteSlide
from pdl1_assets.services.experiments.runs import run_experiment
from pdl1_assets.slides.writing import write_svs

ASSAY, SLIDE_COUNT, SEEDS = "demo-breast", 40, range(3)
EXPERIMENT = """
assay = "{assay}"
seed = {seed}
artefacts = ["included"]
split.test_share = 0.4
autoencoder.tiles_per_slide = {tiles}
clusters.count = 32
tuning.trees = 30
"""


def main() -> None:
    rng = np.random.default_rng(0)
    slides = [
        SiteSlide(f"s{n}", "north", rng.uniform(*((1, 6) if n % 2 else (0, 0.8))), 700 + n, side_um=1280)
        for n in range(SLIDE_COUNT)
    ]
    with use_temporary_home() as directory:
        (scans := directory / "scans").mkdir()
        for slide in slides:
            write_svs(scans / f"{slide.name}.svs", slide.generate_slide().rgb, 1.0)
        time_pdl1("score", scans, "--assay", ASSAY)
        (directory / "labels.csv").write_text(
            "\n".join(["slide,truth", *(f"{s.name},{s.ic:.2f}" for s in slides)])
        )
        time_pdl1("labels", "import", directory / "labels.csv", "--assay", ASSAY)
        rows = []
        for name, tiles in {"sample": 16, "all": '"all"'}.items():
            metrics = []
            for seed in SEEDS:
                file = directory / f"{name}-{seed}.toml"
                file.write_text(EXPERIMENT.format(assay=ASSAY, seed=seed, tiles=tiles))
                results = [
                    r for r in run_experiment(file).results if r.model.startswith(("average", "clusters"))
                ]
                metrics.append(
                    np.mean([(r.figures.balanced_accuracy.value, r.figures.auc.value) for r in results], 0)
                )
            rows.append(
                [name, *(", ".join(f"{value:.2f}" for value in by_seed) for by_seed in np.transpose(metrics))]
            )
    print("Synthetic. The mean of the four models that read embeddings, for each seed.")
    print_table(["tiles", "balanced accuracy", "AUC"], rows)
