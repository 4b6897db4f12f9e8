"""The accuracy report's plots, as PNG."""

import cv2
import numpy as np
from matplotlib import colormaps
from sklearn.metrics import roc_curve

from pdl1_assets.analysis.weak_labels.histogram import log_normalize
from pdl1_assets.domain.experiments import DEFAULT_MODEL, Artefacts, Subset
from pdl1_assets.reports.accuracy.contents import AccuracyReport, ClusterSample
from pdl1_assets.reports.plotting import BLUE, BROWN, GREY, TEXT_COLOR, create_axes, encode_plot_png

LINE_STYLES = {"augmented": "--", "pretrained": ":"}
PLOTTED_BIN_COUNT = 60


def plot_roc_curves(report: AccuracyReport, artefacts: Artefacts, test_set: Subset) -> bytes | None:
    results = report.tables[artefacts, test_set]
    if results[0].figures.auc.value is None:
        return None
    positive = {slide.slide_id: slide.positive for slide in report.plan.slides}
    recipes = report.plan.experiment.recipes
    kinds = list(dict.fromkeys((recipe.features, recipe.learner) for recipe in recipes))
    axes = create_axes((6.4, 3.1))
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.6)
    for index, (recipe, result) in enumerate(zip(recipes, results, strict=True)):
        predictions = [
            p for p in report.predictions if (p.model_id, p.test_set) == (result.model_id, test_set)
        ]
        false_positive_rate, true_positive_rate, _ = roc_curve(
            [positive[prediction.slide_id] for prediction in predictions],
            [prediction.margin for prediction in predictions],
        )
        # With few slides many models have identical curves, so each curve is offset slightly.
        offset = 0.03 * (len(recipes) - 1 - index) / len(recipes)
        is_default = recipe == DEFAULT_MODEL
        axes.plot(
            false_positive_rate - offset,
            true_positive_rate + offset,
            color=TEXT_COLOR
            if is_default
            else colormaps["tab10"](kinds.index((recipe.features, recipe.learner))),
            linestyle=LINE_STYLES.get(str(recipe.encoding), "-"),
            linewidth=1.6 if is_default else 0.9,
            label=f"{recipe.name}  {result.figures.auc.value:.2f}",
        )
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    axes.legend(loc="center left", bbox_to_anchor=(1.05, 0.5), frameon=False, fontsize=7.5, labelspacing=0.3)
    return encode_plot_png(axes, report.assay.synthetic)


def plot_histograms_by_class(report: AccuracyReport, artefacts: Artefacts) -> bytes:
    log_histograms = log_normalize(report.histograms[artefacts])[:, :PLOTTED_BIN_COUNT]
    axes = create_axes((3.7, 2.8))
    for positive, name, color in ((True, "positive", BROWN), (False, "negative", BLUE)):
        class_histograms = log_histograms[[slide.positive == positive for slide in report.plan.slides]]
        axes.plot(class_histograms.T, color=color, linewidth=0.5, alpha=0.25)
        axes.plot(
            np.median(class_histograms, axis=0),
            color=color,
            linewidth=1.8,
            label=f"{name} ({len(class_histograms)})",
        )
    axes.set(xlabel="Distance from brown (CIEDE2000)", ylabel="log10(% of pixels) + 8")
    axes.legend(frameon=False, fontsize=8)
    return encode_plot_png(axes, report.assay.synthetic)


def render_tile_strip(sample: ClusterSample) -> bytes:
    padded_tiles = [np.pad(tile, ((0, 0), (0, 3), (0, 0)), constant_values=255) for tile in sample.tiles]
    return cv2.imencode(".png", cv2.cvtColor(np.hstack(padded_tiles), cv2.COLOR_RGB2BGR))[1].tobytes()
