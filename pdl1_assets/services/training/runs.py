"""Shared by all `pdl1 train` commands: the checkpoint directory and model registration."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from pdl1_assets.analysis.learning.loop import TrainingCallbacks
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.cohort import record_fitted_slides
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.migrations import SOFTWARE_VERSION
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.measures import get_measure
from pdl1_assets.domain.models import Model, Role
from pdl1_assets.domain.training import Schedule
from pdl1_assets.services.training.models import register_model, validate_model_name
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import remove_path
from pdl1_assets.store.checkpoints import CheckpointFile

Metrics = dict[str, float | int | None]


@dataclass(frozen=True)
class TrainingRequest:
    assay: str
    name: str
    schedule: Schedule
    on_progress: Callable[[float], None] = lambda fraction_done: None

    def validate_and_get_assay(self) -> str:
        assay = load_assay(self.assay)
        if not any("cell_table" in get_measure(name).required_steps for name in assay.scales):
            raise UsageError(f"{assay.name} counts no cells. Choose an assay with a measure that does.")
        validate_model_name(self.name)
        return assay.name


@dataclass(frozen=True)
class TrainingRun:
    directory: Path
    on_progress: Callable[[float], None]

    @property
    def weights(self) -> Path:
        return self.directory / "weights.safetensors"

    def create_callbacks(self, part_index: int = 0, part_count: int = 1) -> TrainingCallbacks:
        """Return the callbacks for one of `part_count` equally long training loops."""
        checkpoint = CheckpointFile(self.directory / f"checkpoint-{part_index}.safetensors")
        return TrainingCallbacks(
            lambda fraction_done: self.on_progress((part_index + fraction_done) / part_count), checkpoint
        )


@contextmanager
def open_resumable_run(
    parameters: Any, data: Iterable[np.ndarray], on_progress: Callable[[float], None]
) -> Iterator[TrainingRun]:
    """Equal `parameters` and `data` select the same directory, which is kept until a run completes."""
    digest = hashlib.sha256(json.dumps([SOFTWARE_VERSION, parameters], sort_keys=True).encode())
    for array in data:
        digest.update(array.tobytes())
    directory = get_settings().get_data_directory("training", digest.hexdigest()[:16])
    try:
        lock = FileLock(directory / "lock").acquire(blocking=False)
    except Timeout:
        raise UsageError("The same training is running already. Wait for it, or stop it.") from None
    with lock:
        yield TrainingRun(directory, on_progress)
        remove_path(directory)


def register_trained_model(
    run: TrainingRun,
    request: TrainingRequest,
    role: Role,
    slide_ids: Sequence[str],
    parameters: dict[str, Any],
    metrics: Metrics,
) -> Model:
    """Register the model, and exclude `slide_ids` from the evidence of agreement."""
    with begin_transaction() as db:
        model = register_model(
            db,
            run.weights,
            name=request.name,
            assay=request.validate_and_get_assay(),
            role=role,
            trained_on=slide_ids,
            details=parameters | {"held_out": metrics},
        )
        record_fitted_slides(db, slide_ids, "training", model.model_id)
    return model
