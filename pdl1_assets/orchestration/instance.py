"""The Dagster instance: its state in our Postgres, and no telemetry."""

import json
import os
from datetime import datetime
from functools import cache
from pathlib import Path

import dagster as dg

from pdl1_assets.db.connection import (
    acquire_lock,
    begin_transaction,
    get_dagster_database_url,
    get_server_start_time,
)
from pdl1_assets.orchestration import dagster_internals
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.system_resources import get_worker_count

MAX_CLUSTER_RUNS = 64

DEFINITIONS_MODULE = "pdl1_assets.definitions"
LOCATION = "pdl1_assets"
LOCATION_TAGS = {dagster_internals.REPOSITORY_LABEL_TAG: f"__repository__@{LOCATION}"}
"""A job's page lists only the runs with this tag, which Dagster itself sets only on runs that it launches."""
QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
"""Disables console logs. Run events stay in Postgres, where an erasure can delete them."""


def prepare_dagster_environment() -> dict[str, str]:
    """Write dagster.yaml, and return the environment variables that select this instance."""
    home = get_settings().get_data_directory("dagster")
    max_concurrent_runs = MAX_CLUSTER_RUNS if get_settings().redis_url else get_worker_count()
    configuration = {
        "storage": {"postgres": {"postgres_url": {"env": "PDL1_DAGSTER_URL"}}},
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        "compute_logs": dagster_internals.NO_OP_COMPUTE_LOGS,
        "run_launcher": {"module": "pdl1_assets.orchestration.cluster.launcher", "class": "Launcher"},
        # Dagster also counts the worker pool's runs, so a global limit would starve the ingest job.
        "run_queue": {
            "max_concurrent_runs": -1,
            "tag_concurrency_limits": [{"key": "dagster/backfill", "limit": max_concurrent_runs}],
            "dequeue_interval_seconds": 2,
        },
        "retention": {"sensor": {"purge_after_days": {"skipped": 1, "failure": 30, "success": 30}}},
    }
    text, file = json.dumps(configuration, indent=2), home / "dagster.yaml"
    if not file.exists() or file.read_text() != text:
        with write_atomically(file) as temporary_path:
            temporary_path.write_text(text)
    return {
        "DAGSTER_HOME": str(home),
        "PDL1_DAGSTER_URL": get_dagster_database_url(),
        "PDL1_HOME": str(get_settings().home),
    }


def open_instance() -> dg.DagsterInstance:
    """Return this process's cached instance, or a new one if Postgres has restarted."""
    with begin_transaction() as db:
        started_at = get_server_start_time(db)
    return _create_instance(get_settings().home, get_settings().database_url, started_at)


@cache
def _create_instance(home: Path, database_url: str | None, started_at: datetime) -> dg.DagsterInstance:
    environment = prepare_dagster_environment()
    os.environ["PDL1_DAGSTER_URL"] = environment["PDL1_DAGSTER_URL"]
    with begin_transaction() as db:
        # Dagster creates its tables on first use, and two processes must not both try.
        acquire_lock(db, "dagster's tables")
        instance = dg.DagsterInstance.from_config(environment["DAGSTER_HOME"])
    dagster_internals.optimize_instance(instance)
    return instance
