"""Process the inbox files and score the queued slides, until the idle timeout expires."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import datetime
from itertools import takewhile

from pdl1_assets.db.connection import (
    begin_transaction,
    check_connection,
    hold_advisory_locks,
    is_locked,
    try_acquire_lock,
)
from pdl1_assets.db.inbox import count_pending_inbox_work
from pdl1_assets.db.scoring_queue import list_queued_slides, record_run
from pdl1_assets.domain.errors import Failure
from pdl1_assets.orchestration.worker_pool import Pool
from pdl1_assets.services.ingestion.inbox_files import process_inbox_file
from pdl1_assets.services.ingestion.inbox_polling import InboxPoller
from pdl1_assets.system_resources import get_free_disk_bytes

INGESTION_LOCK = "ingesting"
IDLE_TIMEOUT_SECONDS = 60
"""How long idle workers stay alive for the scanner's next file."""
MIN_FREE_BYTES = 256 * 2**20
"""No work starts with less free disk space, so that Postgres can still write."""

ActiveRuns = dict[Future[Failure | None], tuple[str, datetime]]


def get_ingest_skip_reason() -> str | None:
    if not _has_disk_space():
        return "The data directory's disk is nearly full."
    with begin_transaction() as db:
        if is_locked(db, INGESTION_LOCK):
            return "A run is processing the inbox."
        return None if count_pending_inbox_work(db)[0] or list_queued_slides(db) else "Nothing is new."


def run_ingestion(
    open_pool: Callable[[int], Pool],
    log: logging.Logger,
    is_stop_requested: Callable[[], bool],
    on_run_end: Callable[[str], None] = lambda slide_id: None,
) -> Counter[str]:
    """Return counts of processed files and runs. `log` gets no file names, since Dagster stores it."""
    with hold_advisory_locks() as locks:
        if not try_acquire_lock(locks, INGESTION_LOCK):
            return Counter()
        with begin_transaction() as db:
            expected_slide_count = count_pending_inbox_work(db)[1] + len(list_queued_slides(db))
        # The workers start while the files are still being written.
        with open_pool(expected_slide_count) as pool:
            loop = _IngestionLoop(pool, log, is_stop_requested, on_run_end)
            last_active_at = time.monotonic()
            while time.monotonic() - last_active_at < IDLE_TIMEOUT_SECONDS and not is_stop_requested():
                check_connection(locks)
                if loop.run_iteration():
                    last_active_at = time.monotonic()
            return loop.counts


class _IngestionLoop:
    def __init__(
        self,
        pool: Pool,
        log: logging.Logger,
        is_stop_requested: Callable[[], bool],
        on_run_end: Callable[[str], None],
    ) -> None:
        self._on_run_end = on_run_end
        self.counts: Counter[str] = Counter()
        self._pool, self._log, self._is_stop_requested = pool, log, is_stop_requested
        self._runs: ActiveRuns = {}
        self._poller = InboxPoller()

    def run_iteration(self) -> bool:
        """Process files, start and collect runs, and return whether there was any work."""
        has_disk_space = _has_disk_space()
        processed_files = has_disk_space and self._process_files()
        if has_disk_space:
            self._start_runs()
        wait_seconds = 0 if processed_files else 1
        if not self._runs:
            time.sleep(wait_seconds)
            return processed_files
        for run in wait(self._runs, wait_seconds, FIRST_COMPLETED).done:
            slide_id, queued_at = self._runs.pop(run)
            with begin_transaction() as db:
                record_run(db, slide_id, queued_at, run.result())
            self._on_run_end(slide_id)
            self.counts["runs that failed" if run.result() else "slides run"] += 1
        return True

    def _process_files(self) -> bool:
        """Process at most `pool.size` files, so that runs are started between batches."""
        files = self._poller.poll_stable_files(self._pool.size)
        for file in takewhile(lambda _: not self._is_stop_requested(), files):
            try:
                process_inbox_file(file)
            except Exception as error:  # the attempt is recorded, and the other files continue
                self._log.warning(f"Reading a file failed with {type(error).__name__}. It is tried again.")
            self.counts["files processed"] += 1
        return bool(files)

    def _start_runs(self) -> None:
        running = {slide_id for slide_id, _ in self._runs.values()}
        with begin_transaction() as db:
            queued = [pair for pair in list_queued_slides(db).items() if pair[0] not in running]
        for slide_id, queued_at in queued[: 2 * self._pool.size - len(running)]:
            self._runs[self._pool.score(slide_id, lambda task, fraction_done: None)] = slide_id, queued_at


def _has_disk_space() -> bool:
    return get_free_disk_bytes() > MIN_FREE_BYTES
