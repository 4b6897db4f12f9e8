"""Stop `pdl1 up` through a marker file, which unlike a PID works across machines that share PDL1_HOME."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, get_args

from filelock import Timeout

from pdl1_assets.db.connection import DatabaseError, begin_transaction, stop_embedded_server
from pdl1_assets.db.health import has_other_clients
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.settings import get_settings
from pdl1_assets.system_resources import get_service_lock, is_service_running

ServiceName = Literal["webserver", "daemon", "viewer"]
STOP_FILE = "stop"
STOP_TIMEOUT_SECONDS = 90


def stop_services() -> bool:
    """Stop all services, and return whether any was running."""
    if not get_settings().home.exists() or not (
        running := list(filter(is_service_running, get_args(ServiceName)))
    ):
        return False
    (get_settings().home / STOP_FILE).touch()
    for service_name in running:
        try:
            with get_service_lock(service_name).acquire(timeout=STOP_TIMEOUT_SECONDS):
                pass
        except Timeout:
            raise Pdl1Error(f"The {service_name} did not stop. End `pdl1 up` where it was started.") from None
    return True


def create_stop_predicate() -> Callable[[], bool]:
    """Return a function that reports whether `pdl1 stop` has run since this call."""
    # The descriptor follows the data directory if that is moved. It stays open until the process ends.
    directory = os.open(get_settings().get_data_directory(), os.O_RDONLY)

    def get_last_request_time() -> int:
        try:
            return os.stat(STOP_FILE, dir_fd=directory).st_mtime_ns
        except OSError:
            return 0

    initial_time = get_last_request_time()
    return lambda: get_last_request_time() > initial_time


def stop_database_if_idle() -> None:
    """Stop the embedded Postgres, unless another command or an SQL client is connected."""
    if get_settings().database_url or not (get_settings().home / "postgres").exists():
        return
    with suppress(Pdl1Error, DatabaseError, OSError):
        with begin_transaction() as db:
            if has_other_clients(db):
                return
        stop_embedded_server()
