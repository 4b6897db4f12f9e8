"""Poll the watched directories, and record changes of file name, size and modification time."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pdl1_assets.assays.loader import list_assay_names, load_assay
from pdl1_assets.db import inbox as rows
from pdl1_assets.db.connection import acquire_lock, begin_transaction
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.inbox import InboxEntry, compute_file_key
from pdl1_assets.domain.slides import get_file_stem
from pdl1_assets.services.scoring.registration import INVALID_UTF8_MESSAGE, escape_path
from pdl1_assets.settings import get_settings
from pdl1_assets.slides.files import list_visible_entries
from pdl1_assets.slides.inbox_listing import list_inbox_entries

POLL_INTERVAL_SECONDS = 2


def create_inbox_directories() -> None:
    for assay in list_assay_names():
        if not assay.startswith("demo-"):
            get_settings().get_data_directory("inbox", assay)


def list_watched_directories() -> list[tuple[str, Path]]:
    """Return (assay name, directory) pairs, in order of precedence."""
    inbox = get_settings().get_data_directory("inbox")
    inbox_directories = [
        (entry.name, Path(entry.path)) for entry in list_visible_entries(inbox) if entry.is_dir()
    ]
    # A configured directory keeps its own assay, even inside another watched directory.
    configured = sorted(get_settings().list_watched_directories(), key=lambda pair: -len(pair[1].parts))
    return [*configured, *sorted(inbox_directories)]


def poll_inbox() -> None:
    with begin_transaction() as db:
        acquire_lock(db, "looking at the inbox")
        unlisted = rows.get_file_states(db)
        changed, by_obstacle = [], defaultdict(list)
        for entry in _list_all_entries():
            path = escape_path(entry.location)
            key, obstacle = (
                compute_file_key(path),
                entry.obstacle if path == entry.location else INVALID_UTF8_MESSAGE,
            )
            previous = unlisted.pop(key, None)
            if previous is None or (previous.signature, previous.assay) != (entry.signature, entry.assay):
                changed.append(_build_inbox_row(entry, Path(path), key, obstacle))
            elif previous.obstacle != obstacle:
                by_obstacle[obstacle].append(key)
        if changed:
            rows.record_changed_files(db, changed)
        for obstacle, keys in by_obstacle.items():
            rows.set_obstacle(db, keys, obstacle)
        if removed_keys := [key for key, previous in unlisted.items() if previous.signature is not None]:
            rows.record_removed_files(db, removed_keys)


class InboxPoller:
    """Only a poll confirms that a file is unchanged, so its stable time ends at the last poll's start."""

    def __init__(self) -> None:
        self._polled_at = self._next_poll_at = -math.inf

    def poll_stable_files(self, limit: int) -> list[rows.InboxRow]:
        def list_unchanged_files(seconds: float) -> list[rows.InboxRow]:
            with begin_transaction() as db:
                return rows.list_settled_files(db, seconds, limit)

        settle_seconds = get_settings().settle_seconds
        if not list_unchanged_files(settle_seconds):
            return []
        if time.monotonic() > self._next_poll_at:
            self._polled_at = time.monotonic()
            poll_inbox()
            self._next_poll_at = time.monotonic() + POLL_INTERVAL_SECONDS
        return list_unchanged_files(settle_seconds + time.monotonic() - self._polled_at)


def _list_all_entries() -> Iterator[InboxEntry]:
    listed: set[str] = set()
    for name, directory in list_watched_directories():
        try:
            assay, obstacle = load_assay(name).name, None
        except UsageError as error:
            assay, obstacle = escape_path(name), escape_path(f"Its directory cannot be used. {error}")
        yield from list_inbox_entries(directory, assay, obstacle, listed)
    inbox = get_settings().home / "inbox"
    yield from list_inbox_entries(
        inbox, "", f"Move it into its assay's directory: {inbox}{os.sep}ASSAY.", listed
    )


def _build_inbox_row(entry: InboxEntry, path: Path, key: str, obstacle: str | None) -> rows.InboxRow:
    return rows.InboxRow(
        file_key=key,
        path=str(path),
        folder=str(path.parent),
        name=get_file_stem(path),
        assay=entry.assay,
        kind=entry.kind,
        is_at_top=entry.is_at_top,
        signature=entry.signature,
        obstacle=obstacle,
    )
