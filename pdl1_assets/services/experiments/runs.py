"""Run an experiment."""

from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.analysis.blocks import ExecutionOptions, use_execution_options
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import experiments as experiment_rows
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.domain.experiments import DEFAULT_MODEL, ExperimentPlan, ModelEvaluation
from pdl1_assets.formats.experiment_file import read_experiment
from pdl1_assets.orchestration.partitions import experiment_partitions
from pdl1_assets.orchestration.runs import erase_partition, run_job
from pdl1_assets.reports.accuracy import messages
from pdl1_assets.services.experiments.stage_context import open_stage
from pdl1_assets.store.experiments import get_experiment_report_path, remove_experiment_files


@dataclass(frozen=True)
class ExperimentResult:
    plan: ExperimentPlan
    results: list[ModelEvaluation]
    answer: list[str]
    """The headline and its caveats, one sentence each."""
    page: Path

    @property
    def default_model_id(self) -> str:
        return next(result.model_id for result in self.results if result.model == DEFAULT_MODEL.name)


def run_experiment(file: Path, options: ExecutionOptions | None = None) -> ExperimentResult:
    """Run the experiment in `file`, reusing the outputs of an earlier run with the same name and inputs."""
    experiment = read_experiment(file)
    assay, name = load_assay(experiment.assay), experiment.name
    config = {"ops": {"experiment_split": {"config": {"file": str(file.resolve())}}}}
    with use_execution_options(options or ExecutionOptions()):
        run_job("run_experiment", name, config)
    with open_stage(name) as (db, plan):
        results = plan.experiment.sort_results(experiment_rows.list_accuracy_results(db, name))
    summary = [
        messages.format_accuracy_headline(results, assay),
        *messages.list_accuracy_cautions(plan, results),
    ]
    return ExperimentResult(plan, results, summary, get_experiment_report_path(name))


def erase_experiments(assays: list[str]) -> None:
    """Their models stay in the model registry."""
    with begin_transaction() as db:
        names = experiment_rows.list_assay_experiments(db, assays)
    for name in names:
        erase_experiment(name)


def erase_experiment(name: str) -> None:
    with begin_transaction() as db:
        experiment_rows.lock_experiment(db, name)
        erase_partition(name, experiment_partitions)
        remove_experiment_files(name)
        experiment_rows.delete_experiment(db, name)
