"""Lock an experiment and load or create its plan, without importing torch or scikit-learn."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pdl1_assets.analysis.blocks import use_thread_count
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.experiments import get_plan, lock_experiment
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets.domain.experiments import NAME_PATTERN, ExperimentPlan
from pdl1_assets.formats.experiment_file import read_experiment
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.store.experiments import get_definition_path
from pdl1_assets.system_resources import get_cpu_count


def split_experiment(name: str, file: Path | None) -> ExperimentPlan:
    """Create the plan. `file` is copied to the data directory, where it is the default for later runs."""
    from pdl1_assets.services.experiments.planning import create_plan

    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(f"An experiment's name has only letters, digits, '-' and '_', unlike {name!r}.")
    stored_path = get_definition_path(name)
    experiment = read_experiment(file or stored_path, name)
    if experiment.name != name:
        raise UsageError(
            f"{file or stored_path} defines {experiment.name}. Choose the partition of that name."
        )
    with _hold_experiment_lock(name) as db:
        plan = create_plan(db, experiment)
        if file:
            with write_atomically(stored_path) as temporary_path:
                temporary_path.write_bytes(file.read_bytes())
    return plan


@contextmanager
def open_stage(name: str) -> Iterator[tuple[Connection, ExperimentPlan]]:
    with _hold_experiment_lock(name) as db:
        if not (plan := get_plan(db, name)):
            raise Pdl1Error(f"{name} has no split yet. Materialise experiment_split first.")
        yield db, plan


@contextmanager
def _hold_experiment_lock(name: str) -> Iterator[Connection]:
    with begin_transaction() as db, use_thread_count(get_settings().workers or get_cpu_count()):
        lock_experiment(db, name)
        yield db
