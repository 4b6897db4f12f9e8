"""Score slides on the warm workers of `pdl1 up`, or on this process's own if those are not available."""

import json
import os
import secrets
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Self

from pdl1_assets.domain.errors import Failure
from pdl1_assets.domain.method_versions import METHOD_VERSIONS
from pdl1_assets.orchestration.worker_pool import ProgressCallback, WorkerPool
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.system_resources import get_worker_count

POLL_SECONDS = 0.2
SERVER_ERRORS = (AuthenticationError, EOFError, OSError)


def publish_server_address(socket_path: str) -> bytes:
    """Write the address where clients find it, and return the key that both sides authenticate with."""
    secret = secrets.token_hex()
    with write_atomically(_get_address_path()) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_text(json.dumps([socket_path, secret]))
    return _derive_key(secret)


def _get_address_path() -> Path:
    return get_settings().get_data_directory("dagster") / "workers.json"


def _derive_key(secret: str) -> bytes:
    """A client with other code, settings or permissions derives another key, and so uses its own workers."""
    config = get_settings()
    code = (__file__, version("pdl1-assets"), METHOD_VERSIONS)
    return repr((secret, code, os.geteuid(), config.home, config.database_url, config.cache_gb)).encode()


class SharedPool:
    def __init__(self, expected_slide_count: int) -> None:
        self.size = get_worker_count()
        self._expected_slide_count = expected_slide_count
        self._executor = ThreadPoolExecutor(self.size)
        self._lock, self._is_closed = threading.Lock(), False
        self._own_pool: WorkerPool | None = None
        try:
            _connect_to_server().close()
        except SERVER_ERRORS:
            self._get_own_pool()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._is_closed = True
        self._executor.shutdown(wait=False, cancel_futures=True)
        if self._own_pool:
            self._own_pool.__exit__(*exception)

    def score(self, slide_id: str, on_progress: ProgressCallback) -> Future[Failure | None]:
        if self._own_pool:
            return self._own_pool.score(slide_id, on_progress)
        return self._executor.submit(self._score_on_server, slide_id, on_progress)

    def _score_on_server(self, slide_id: str, on_progress: ProgressCallback) -> Failure | None:
        with suppress(*SERVER_ERRORS), _connect_to_server() as server:
            server.send(slide_id)
            while not self._is_closed:
                match server.recv() if server.poll(POLL_SECONDS) else None:
                    case "progress", task, fraction_done:
                        on_progress(task, fraction_done)
                    case "ended", Failure() | None as failure:
                        return failure
        # `pdl1 up` has stopped. The steps that it completed are skipped.
        return self._get_own_pool().score(slide_id, on_progress).result()

    def _get_own_pool(self) -> WorkerPool:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            if self._own_pool is None:
                self._own_pool = WorkerPool(self._expected_slide_count)
            return self._own_pool


def _connect_to_server() -> Connection:
    socket_path, secret = json.loads(_get_address_path().read_text())
    return Client(socket_path, authkey=_derive_key(secret))
