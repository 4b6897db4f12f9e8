"""Dagster may change its private API in any release. Each case here names one thing that we rely on."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import dagster as dg
import pytest

import pdl1_assets

PACKAGE = Path(pdl1_assets.__file__).parent
INTERNALS = PACKAGE / "orchestration" / "dagster_internals.py"
FAILURE_MESSAGE = (
    f"Dagster {dg.__version__} has changed {{}}. Adapt {INTERNALS.name} and the callers of that name."
)

EXPECTED_PARAMETERS = {
    "dagster._cli.api:grpc_command": [],
    "dagster._core.definitions.job_base:InMemoryJob": ["job_def"],
    "dagster._core.definitions.reconstruct:ReconstructableRepository.for_module": ["module", "fn_name"],
    "dagster._core.events:EngineEventData": ["metadata"],
    "dagster._core.execution.api:execute_run": ["job", "dagster_run", "instance", "raise_on_error"],
    "dagster._core.execution.retries:RetryMode.DISABLED": [],
    "dagster._core.executor.in_process:InProcessExecutor.execute": ["plan_context", "execution_plan"],
    "dagster._core.launcher:LaunchRunContext": ["dagster_run", "workspace"],
    "dagster._core.storage.noop_compute_log_manager:NoOpComputeLogManager": [],
    "dagster._core.storage.tags:REPOSITORY_LABEL_TAG": [],
    "dagster._core.workspace.context:WorkspaceProcessContext": ["instance", "workspace_load_target"],
    "dagster._core.workspace.load_target:GrpcServerTarget.create_origins": [],
    "dagster._daemon.cli:main": [],
    "dagster._grpc.types:ExecuteRunArgs": ["run_id"],
    "dagster._serdes:unpack_value": ["val", "as_type"],
    "dagster._utils.interrupts:capture_interrupts": [],
    "dagster._utils.interrupts:check_captured_interrupt": [],
    "dagster:DagsterInstance.optimize_for_webserver": ["statement_timeout", "pool_recycle", "max_overflow"],
    "dagster_postgres:PostgresEventLogStorage.has_asset_key_col": ["column_name"],
    "dagster_postgres:PostgresEventLogStorage.has_table": ["table_name"],
    "dagster_webserver.app:create_app_from_workspace_process_context": ["workspace_process_context"],
}


@pytest.mark.parametrize("location", EXPECTED_PARAMETERS)
def test_private_name_exists_with_its_parameters(location):
    module_name, attributes = location.split(":")
    try:
        value = import_module(module_name)
        for attribute in attributes.split("."):
            value = getattr(value, attribute)
    except (ImportError, AttributeError):
        pytest.fail(FAILURE_MESSAGE.format(location))
    if expected := EXPECTED_PARAMETERS[location]:
        assert set(expected) <= inspect.signature(value).parameters.keys(), FAILURE_MESSAGE.format(location)


def test_private_imports_are_in_one_module_and_each_has_a_case():
    assert [path for path in PACKAGE.rglob("*.py") if re.search(r"dagster\w*\._", path.read_text())] == [
        INTERNALS
    ]
    covered = {location.partition(":")[2].partition(".")[0] for location in EXPECTED_PARAMETERS}
    imports = re.findall(r"from dagster\S+ import (.+)", INTERNALS.read_text())
    assert {name for names in imports for name in names.split(", ")} <= covered
