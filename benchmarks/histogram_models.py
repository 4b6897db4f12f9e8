"""The histogram models on the breast paper's own histograms: its counts, then nested cross-validation.

python -m benchmarks.histogram_models [REPEATS], with PDL1_REFERENCE_DATA set.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from pdl1_assets.analysis.weak_labels.classifier import SlideClassifier, fit_classifier
from pdl1_assets.analysis.weak_labels.splits import assign_folds
from pdl1_assets.cli.printing import print_table
from pdl1_assets.domain.embeddings import SlideSummary
from pdl1_assets.domain.experiments import (
    BASELINE,
    DEFAULT_MODEL,
    HISTOGRAM_MODEL_SPECS,
    ModelSpec,
    TuningConfig,
)

OUTER_FOLDS = 6
RESAMPLE_COUNT = 2000
METRICS = ("balanced accuracy", "AUC", "Brier")


def read_histograms(reference_data: Path, variant: str) -> pd.DataFrame:
    table = pd.read_csv(reference_data / "sp142-histograms" / "histograms.csv").astype({"positive": bool})
    return table[table.variant == f"artefacts_{variant}"].reset_index(drop=True)


def build_summaries(slides: pd.DataFrame) -> list[SlideSummary]:
    return [SlideSummary(0, percent) for percent in slides.filter(regex=r"^bin\d+$").to_numpy()]


def fit_recipe(recipe: ModelSpec, slides: pd.DataFrame, seed: int = 0) -> SlideClassifier:
    labels, cases = slides.positive.to_numpy(), list(slides.case)
    return fit_classifier(recipe, build_summaries(slides), labels, cases, TuningConfig(), seed)


def compute_confusion_counts(model: SlideClassifier, slides: pd.DataFrame) -> tuple[int, ...]:
    """Return (tp, fn, tn, fp)."""
    predicted = np.array([model.predict(slide).margin > 0 for slide in build_summaries(slides)])
    expected = slides.positive.to_numpy()
    return tuple(
        int(c.sum())
        for c in (predicted & expected, ~predicted & expected, ~predicted & ~expected, predicted & ~expected)
    )


def cross_validate(recipe: ModelSpec, slides: pd.DataFrame, repeats: int) -> np.ndarray:
    """Return [repeat, slide, 3]: predicted class, probability, and out-of-distribution flag."""
    results = np.empty((repeats, len(slides), 3))
    for repeat in range(repeats):
        folds = assign_folds(list(slides.case), slides.positive.to_numpy(), OUTER_FOLDS, repeat)
        for fold in range(OUTER_FOLDS):
            model = fit_recipe(recipe, slides[folds != fold], repeat)
            predictions = map(model.predict, build_summaries(slides[folds == fold]))
            results[repeat, folds == fold] = [
                (p.margin > 0, p.probability, bool(p.ood_reason)) for p in predictions
            ]
    return results


def compute_metrics(results: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Return METRICS, each computed on one repeat's pooled folds and averaged over the repeats."""
    predicted, probability = results[..., 0], results[..., 1]
    balanced = (predicted[:, positive].mean() + 1 - predicted[:, ~positive].mean()) / 2
    mean_rank = rankdata(probability, axis=1)[:, positive].mean()
    auc = (mean_rank - (positive.sum() + 1) / 2) / (~positive).sum()
    return np.array([balanced, auc, np.mean((probability - positive) ** 2)])


def bootstrap_slide_indices(slides: pd.DataFrame) -> list[np.ndarray]:
    """Return the indices of all slides, then of each bootstrap sample of cases with both classes."""
    rng, cases = np.random.default_rng(0), list(slides.groupby("case").indices.values())
    samples = [
        np.concatenate([cases[i] for i in rng.integers(len(cases), size=len(cases))])
        for _ in range(RESAMPLE_COUNT)
    ]
    positive = slides.positive.to_numpy()
    return [np.arange(len(slides)), *(sample for sample in samples if len(set(positive[sample])) == 2)]


def format_with_interval(values: np.ndarray, sign: str = "") -> str:
    low, high = np.percentile(values[1:], [2.5, 97.5])
    return f"{values[0]:{sign}.3f} ({low:{sign}.2f} to {high:{sign}.2f})"


def print_paper_counts(reference_data: Path) -> None:
    rows = []
    for variant in ("removed", "included"):
        by_split = dict(iter(read_histograms(reference_data, variant).groupby("paper_split")))
        model = fit_recipe(BASELINE, by_split["train"])
        tested = [
            compute_confusion_counts(model, by_split[split]) for split in ("internal_test", "external_test")
        ]
        rows.append([variant, model.fitted.estimator.t_bin_, f"{model.fitted.estimator.t_cls_:.4f}", *tested])
    print_table(["artefacts", "t_bin", "t_cls", "internal (tp, fn, tn, fp)", "external"], rows)


def print_cross_validation(reference_data: Path, repeats: int) -> None:
    slides = read_histograms(reference_data, "included").query("duplicate_of.isna()").reset_index(drop=True)
    results = {recipe: cross_validate(recipe, slides, repeats) for recipe in HISTOGRAM_MODEL_SPECS}
    rows = []
    for site, part in [("all", slides), *slides.groupby("site")]:
        samples, positive = (
            [part.index[sample] for sample in bootstrap_slide_indices(part)],
            slides.positive.to_numpy(),
        )
        bootstrap_metrics = {
            recipe: np.array([compute_metrics(result[:, sample], positive[sample]) for sample in samples]).T
            for recipe, result in results.items()
        }
        for recipe, values in bootstrap_metrics.items():
            differences = [
                format_with_interval(d, "+") if recipe != DEFAULT_MODEL else ""
                for d in (bootstrap_metrics[DEFAULT_MODEL] - values)[:2]
            ]
            rows.append(
                [
                    f"{site} ({part.positive.sum()}/{len(part)})",
                    recipe.name,
                    *map(format_with_interval, values),
                    *differences,
                ]
            )
    print(f"\n{repeats} repeats of nested {OUTER_FOLDS}-fold cross-validation by case, artefacts included")
    print_table(
        ["site (positive/all)", "model", *METRICS, *(f"default's lead: {name}" for name in METRICS[:2])], rows
    )
    print(f"Held-out slides found unlike their training slides: {results[DEFAULT_MODEL][..., 2].mean():.1%}")


def main(repeats: int = 10) -> None:
    if not (directory := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped: PDL1_REFERENCE_DATA does not name the public reference data.")
        return
    print_paper_counts(Path(directory))
    print_cross_validation(Path(directory), repeats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
