"""Check the set-up. It sends nothing, and changes no data."""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pdl1_assets.assays.loader import list_assay_names, load_assay
from pdl1_assets.db import health
from pdl1_assets.db.connection import DatabaseError, begin_transaction, get_server_version
from pdl1_assets.db.scoring_queue import list_failed_slides
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.services.ingestion.alerts import LOW_DISK_BYTES, get_alert_targets
from pdl1_assets.services.ingestion.inbox_polling import list_watched_directories
from pdl1_assets.settings import get_settings
from pdl1_assets.store.pixel_cache import get_cache_limit_bytes, list_cache_entries
from pdl1_assets.system_resources import get_cpu_count, get_free_disk_bytes, get_worker_count

Severity = Literal["ok", "note", "fault"]
Diagnostics = Iterator[tuple[Severity, str]]
HEARTBEAT_TIMEOUT_SECONDS = 90


@dataclass(frozen=True)
class Finding:
    check: str
    result: Severity
    detail: str


def run_diagnostics() -> list[Finding]:
    findings: list[Finding] = []
    for name, check in CHECKS.items():
        try:
            findings += (Finding(name, *diagnostic) for diagnostic in check())
        except (Pdl1Error, OSError, DatabaseError) as error:
            findings.append(Finding(name, "fault", " ".join(str(error).split())))
            if name in ("data directory", "database"):
                break
    return findings


def _check_data_directory() -> Diagnostics:
    home, free = get_settings().get_data_directory(), get_free_disk_bytes()
    if free < LOW_DISK_BYTES:
        yield "fault", f"{home} has only {free / 1e9:.1f} GB free. Free some, as with `pdl1 prune --all`."
    else:
        tempfile.TemporaryFile(dir=home).close()
        cached, limit = sum(entry.size_bytes for entry in list_cache_entries()), get_cache_limit_bytes()
        usage = f"Cached pixels take {cached / 1e9:,.1f} of {limit / 1e9:,.1f} GB"
        yield "ok", f"{home}, with {free / 1e9:,.0f} GB free. {usage}"
    if home.stat().st_mode & 0o007:
        yield "note", "Every user of this machine may enter it. To keep it private: chmod o-rwx."


def _check_machine() -> Diagnostics:
    yield "ok", f"{get_cpu_count()} cores; slides scored at once: {get_worker_count()}"


def _check_assays() -> Diagnostics:
    yield "ok", ", ".join(load_assay(name).name for name in list_assay_names())


def _check_database() -> Diagnostics:
    with begin_transaction() as db:
        origin = "from PDL1_DATABASE_URL" if get_settings().database_url else "embedded"
        yield "ok", f"Postgres {get_server_version(db)}, {origin}; the schema is up to date"


def _check_daemon() -> Diagnostics:
    with begin_transaction() as db:
        heartbeat_age_seconds = health.get_heartbeat_age(db)
        if heartbeat_age_seconds is None or heartbeat_age_seconds > HEARTBEAT_TIMEOUT_SECONDS:
            yield "note", "It is not running, so the inbox waits and no alert is sent. Start `pdl1 up`."
            return
        yield "ok", f"It was heard from {heartbeat_age_seconds:.0f} s ago"
        for name in health.list_stopped_sensors(db):
            yield "fault", f"`{name}` was switched off. Switch it on under Automation in the Dagster UI."


def _check_inbox() -> Diagnostics:
    faults = []
    for assay, directory in list_watched_directories():
        if assay.lower() not in list_assay_names():
            faults.append(f"{directory} is watched for {assay!r}, which is no assay. Rename it.")
        elif not (directory.is_dir() and os.access(directory, os.R_OK | os.X_OK)):
            faults.append(f"{directory} cannot be read. Check that it is mounted, and its permissions.")
    if not faults:
        with begin_transaction() as db:
            faults = [
                f"{path} (of {count} such): {reason}"
                for reason, path, count in health.list_inbox_obstacles(db)
            ]
    yield from (("fault", fault) for fault in faults)
    if not faults:
        yield (
            "ok",
            ", ".join(
                map(
                    str,
                    [
                        get_settings().home / "inbox",
                        *(f for _, f in get_settings().list_watched_directories()),
                    ],
                )
            ),
        )


def _check_alerts() -> Diagnostics:
    if not (targets := get_alert_targets()):
        yield "note", "PDL1_ALERT_URLS is not set, so alerts show only in `pdl1 alerts`."
    with begin_transaction() as db:
        undelivered = health.count_undelivered_alerts(db)
    for name in targets:
        if name in undelivered:
            yield "fault", f"{name} has not taken {undelivered[name]} of them. Try `pdl1 alerts --test`."
        else:
            yield "ok", f"They go to {name}"


def _check_slides() -> Diagnostics:
    with begin_transaction() as db:
        scored, failed = health.get_scored_slide_paths(db), list_failed_slides(db)
        outdated = health.list_outdated_slides(db)
    directory = get_settings().home / "slides"
    lost = [slide_id for slide_id in scored if not (directory / slide_id).is_dir()]
    moved = [path for path in scored.values() if not Path(path).exists()]
    yield "ok", f"{len(scored):,} have a score"
    if outdated:
        remedy = "`pdl1 rescore --dry-run` lists what changed, and `pdl1 rescore --outdated` updates them."
        yield (
            "note",
            f"{len(outdated):,} have a score from an outdated method, such as {outdated[0]}. {remedy}",
        )
    if failed:
        yield "fault", f"The last run of {len(failed):,} failed. Run `pdl1 rescore --failed`."
    if lost:
        yield (
            "fault",
            f"{len(lost):,} have lost their files, such as {lost[0]}. Run `pdl1 rescore` on them.",
        )
    if moved:
        yield ("note", f"{len(moved):,} scans are no longer at their path, such as {moved[0]}.")


CHECKS: dict[str, Callable[[], Diagnostics]] = {
    "data directory": _check_data_directory,
    "machine": _check_machine,
    "assays": _check_assays,
    "database": _check_database,
    "daemon": _check_daemon,
    "inbox": _check_inbox,
    "alerts": _check_alerts,
    "slides": _check_slides,
}
