"""Train the nucleus detector from the public datasets, as its model card describes."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pdl1_assets.analysis.blocks import use_thread_count
from pdl1_assets.analysis.cells.detector import DetectorConfig
from pdl1_assets.analysis.cells.training.fitting import Stage, train_detector
from pdl1_assets.analysis.cells.training.held_out import evaluate_on_restained
from pdl1_assets.analysis.cells.training.pruning import prune_detector
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.services.training.detector_datasets import read_datasets
from pdl1_assets.services.training.runs import open_resumable_run
from pdl1_assets.store.networks import BASE_DETECTOR_PATH, load_detector_network, save_nucleus_detector
from pdl1_assets.system_resources import get_cpu_count

SHIPPED_CONFIG = DetectorConfig(widths=(24, 48, 96), scales_counterstain=True, min_confidence=0.25)
SHIPPED_STAGES = (
    Stage(
        steps=600,
        batch_size=12,
        seed=0,
        learning_rate=2e-3,
        decay_fraction=1,
        source_weights={
            "sections": 24,
            "close_ups": 4,
            "markers": 1,
            "lymphoma": 2,
            "gastric": 3,
            "acellular": 4,
        },
    ),
    Stage(
        steps=1_100,
        batch_size=12,
        seed=1,
        learning_rate=1.2e-3,
        decay_fraction=0.6,
        source_weights={
            "sections": 20,
            "close_ups": 3,
            "points": 10,
            "her2": 5,
            "markers": 9,
            "nuclear": 2,
            "lymphoma": 24,
            "gastric": 8,
            "acellular": 4,
        },
    ),
)


@dataclass(frozen=True)
class HeldOutMetrics:
    """Detection on the restained fields that training never saw."""

    nuclei: int
    precision: float
    recall: float
    f1: float


def plan_stages(steps: int | None = None, batch_size: int | None = None, seed: int = 0) -> list[Stage]:
    """SHIPPED_STAGES with `steps` in the last stage, and proportionally many in the others."""
    if any(value is not None and value < 1 for value in (steps, batch_size)):
        raise UsageError(f"steps and batch_size must be at least 1, not {steps} and {batch_size}.")
    scale = steps / SHIPPED_STAGES[-1].steps if steps else 1
    return [
        replace(
            stage,
            steps=max(1, round(stage.steps * scale)),
            batch_size=batch_size or stage.batch_size,
            seed=stage.seed + seed * len(SHIPPED_STAGES),
        )
        for stage in SHIPPED_STAGES
    ]


def train_nucleus_detector(
    data_directory: Path,
    destination: Path,
    stages: Sequence[Stage] = SHIPPED_STAGES,
    on_progress: Callable[[float], None] = lambda fraction_done: None,
) -> HeldOutMetrics:
    """Prune the base detector and train it through `stages`. The same call resumes an interrupted run."""
    if destination.is_dir() or not destination.parent.is_dir():
        raise UsageError(f"{destination} must name a file in a directory that exists.")
    images, held_out = read_datasets(data_directory)
    recipe = {"stages": [asdict(stage) for stage in stages]}
    with (
        open_resumable_run(recipe, (image.rgb for image in images), on_progress) as run,
        use_thread_count(get_cpu_count()),
    ):
        batches = stages[0].create_batches(images, teacher=None)
        base = load_detector_network(BASE_DETECTOR_PATH)
        detector = prune_detector(base, SHIPPED_CONFIG, batches[0][0].float())
        for index, stage in enumerate(stages):
            if index:
                batches = stage.create_batches(images, teacher=detector)
            train_detector(detector, batches, stage, run.create_callbacks(index, len(stages)))
        save_nucleus_detector(detector, destination, recipe)
    counts = evaluate_on_restained(detector, held_out)
    return HeldOutMetrics(counts.labelled, counts.precision, counts.recall, counts.f1)
