"""Raise one alert for each active cause, and retry its delivery until every target accepts it."""

import hashlib
import logging
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from pdl1_assets.db import alerts as rows
from pdl1_assets.db.connection import acquire_lock, begin_transaction, hold_advisory_locks, try_acquire_lock
from pdl1_assets.db.summaries import refresh_summaries_in_chunks
from pdl1_assets.domain.alerts import AlertMessage
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.quality.alert_messages import format_alert
from pdl1_assets.settings import get_settings
from pdl1_assets.system_resources import get_free_disk_bytes

if TYPE_CHECKING:
    from apprise import Apprise

LOW_DISK_BYTES = 2 * 2**30
DELIVERY_TIMEOUT_SECONDS = 20
"""A sensor tick times out after 60 seconds."""


def raise_alerts(failed_runs: Mapping[str, str]) -> int:
    """`failed_runs` maps run IDs to job names. Return the number of new alerts."""
    conditions = [rows.AlertCondition("run_failed", job, run_id, job) for run_id, job in failed_runs.items()]
    if (free := get_free_disk_bytes()) < LOW_DISK_BYTES:
        conditions.append(rows.AlertCondition("disk_low", "", "", f"{free / 1e9:.1f} GB are free."))
    refresh_summaries_in_chunks()
    with begin_transaction() as db:
        acquire_lock(db, "raising alerts")
        rows.record_alert_conditions(db, conditions)
        causes = rows.list_debounced_alert_causes(db, get_settings().alert_quiet_seconds)
        for cause in causes:
            rows.raise_alert(db, cause, format_alert)
    return len(causes)


def deliver_alerts() -> None:
    """Deliver at least once: a crash between sending an alert and recording it causes a resend."""
    targets = get_alert_targets()
    with hold_advisory_locks() as locks:
        if not targets or not try_acquire_lock(locks, "delivering alerts"):
            return
        with begin_transaction() as db:
            rows.create_deliveries(db, list(targets))
        with ThreadPoolExecutor() as threads:
            list(threads.map(_deliver_to_target, targets, targets.values()))


def get_alert_targets() -> dict[str, "Apprise"]:
    """Return the targets of PDL1_ALERT_URLS, keyed by names that contain no credentials."""
    targets = {}
    for number, url in enumerate(get_settings().alert_urls.split(), start=1):
        from apprise import Apprise

        # Its warnings quote the address.
        logging.getLogger("apprise").disabled = True
        if not (target := Apprise(url)):
            raise UsageError(
                f"Address {number} of PDL1_ALERT_URLS is not a valid Apprise URL. Separate them with spaces, "
                "and write a webhook as jsons://host/path and mail as mailtos://user:password@host?to=..."
            )
        targets[f"{url.partition(':')[0]}-{hashlib.sha256(url.encode()).hexdigest()[:6]}"] = target
    return targets


def send_alert(target: "Apprise", message: AlertMessage) -> bool:
    from apprise import NotifyFormat, NotifyType

    return bool(target.notify(message.body, message.title, NotifyType.WARNING, NotifyFormat.TEXT))


def _deliver_to_target(name: str, target: "Apprise") -> None:
    deadline = time.monotonic() + DELIVERY_TIMEOUT_SECONDS
    with begin_transaction() as db:
        messages = rows.get_pending_deliveries(db, name)
    for alert_id, message in messages.items():
        is_delivered = send_alert(target, message)
        with begin_transaction() as db:
            rows.record_delivery(db, alert_id, name, is_delivered)
        if time.monotonic() > deadline:
            return
