"""Run the Dagster UI, the daemon, the workers and the viewer, and keep them and Postgres running."""

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from filelock import Timeout

from pdl1_assets.db.connection import DatabaseError, begin_transaction
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.orchestration.dagster_internals import DAEMON_MODULE
from pdl1_assets.orchestration.instance import LOCATION, open_instance, prepare_dagster_environment
from pdl1_assets.orchestration.stopping import ServiceName, create_stop_predicate, stop_database_if_idle
from pdl1_assets.orchestration.supervisor import Service
from pdl1_assets.services.ingestion.alerts import get_alert_targets
from pdl1_assets.services.ingestion.inbox_polling import create_inbox_directories
from pdl1_assets.settings import get_settings
from pdl1_assets.system_resources import get_service_lock

SHUTDOWN_TIMEOUT_SECONDS = 25


def run_services(host: str, port: int, only: ServiceName | None, on_message: Callable[[str], None]) -> None:
    """Serve until interrupted. The viewer takes the port after Dagster's."""
    service_names = [only] if only else list(get_args(ServiceName))
    # Distinguishes the connections of this process and its services from those of other commands.
    os.environ["PGAPPNAME"] = f"pdl1 up {os.getpid()}"
    with ExitStack() as resources:
        for service_name in service_names:
            try:
                resources.enter_context(get_service_lock(service_name))
            except Timeout:
                raise Pdl1Error("`pdl1 up` is already running on this data directory.") from None
        for service_name, service_port in (("webserver", port), ("viewer", port + 1)):
            if service_name in service_names:
                _require_free_port(host, service_port)
        get_alert_targets()
        open_instance()
        create_inbox_directories()
        config = get_settings()
        viewer_url = (
            config.viewer_url if "viewer_url" in config.model_fields_set else _build_url(host, port + 1)
        )
        environment = os.environ | config.to_environment() | {"PDL1_VIEWER_URL": viewer_url}
        # A socket's path is limited to about 100 bytes.
        code_socket = Path(resources.enter_context(TemporaryDirectory(prefix="pdl1-", dir="/tmp"))) / "code"
        services = _build_services(
            service_names,
            host,
            port,
            code_socket,
            log_directory=None if only else config.get_data_directory("logs"),
        )
        addresses = {
            "viewer": f"The viewer is at {viewer_url}\nBlind reading is at {viewer_url.rstrip('/')}/blind/",
            "webserver": f"The Dagster UI is at {_build_url(host, port)}/asset-groups",
            "daemon": f"Scans in {config.home / 'inbox' / 'ASSAY'} are scored as they arrive.",
        }
        banner = [line for service_name, line in addresses.items() if service_name in service_names]
        resources.callback(stop_database_if_idle)
        resources.callback(_shut_down_services, services)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            _supervise_services(services, environment, [*banner, "Ctrl-C stops it."], on_message)


def _build_services(
    service_names: list[ServiceName], host: str, port: int, code_socket: Path, log_directory: Path | None
) -> list[Service]:
    """The UI and the daemon share one code server. Each would otherwise load its own, anew every minute."""

    def get_log_path(name: str) -> Path | None:
        return log_directory and log_directory / f"{name}.log"

    code_command = ["pdl1_assets.orchestration.code_server", str(code_socket)]
    code_server = Service(
        "code server", code_command, get_log_path("code"), lambda: _is_listening(code_socket)
    )
    workspace = code_socket.with_name("workspace.yaml")
    workspace.write_text(f"load_from: [grpc_server: {{socket: {code_socket}, location_name: {LOCATION}}}]")
    services_by_name = {
        "daemon": Service(
            "daemon",
            [DAEMON_MODULE, "run", "-w", str(workspace), "--log-level", "warning"],
            get_log_path("daemon"),
            dependency=code_server,
        ),
        "webserver": Service(
            "Dagster UI",
            ["pdl1_assets.orchestration.webserver", host, str(port), str(code_socket)],
            get_log_path("webserver"),
            lambda: _is_listening((_get_connect_host(host), port)),
            dependency=code_server,
        ),
        "viewer": Service(
            "viewer",
            [
                "pdl1_assets.viewer",
                "--host",
                host,
                "--port",
                str(port + 1),
                "--dagster-url",
                get_settings().dagster_ui_url or _build_url(host, port),
            ],
            get_log_path("viewer"),
            lambda: _is_listening((_get_connect_host(host), port + 1)),
        ),
    }
    worker_command = ["pdl1_assets.orchestration.worker_server", str(code_socket.with_name("workers"))]
    has_local_workers = "daemon" in service_names and not get_settings().redis_url
    return [
        *([Service("worker server", worker_command, get_log_path("workers"))] if has_local_workers else []),
        *([] if service_names == ["viewer"] else [code_server]),
        *(services_by_name[name] for name in service_names),
    ]


def _supervise_services(
    services: list[Service], environment: dict[str, str], banner: list[str], on_message: Callable[[str], None]
) -> None:
    def print_message(line: str) -> None:
        # The output may be redirected to a file on a full disk.
        with suppress(OSError):
            on_message(line)

    was_reachable, is_stop_requested = True, create_stop_predicate()
    while not is_stop_requested():
        for service in services:
            if service.reap_if_exited():
                print_message(
                    f"The {service.name} stopped, and is started again. See {service.log or 'above'}."
                )
        try:
            # Connecting starts the embedded Postgres if it has stopped.
            with begin_transaction():
                environment |= prepare_dagster_environment()
            for service in services:
                service.ensure_running(environment, get_settings().home)
            was_reachable = True
        except (Pdl1Error, DatabaseError, OSError) as error:
            if was_reachable:
                print_message(f"Waiting for the database or the disk: {error}")
            was_reachable = False
        if banner and all(service.is_ready() for service in services):
            while banner:
                print_message(banner.pop(0))
        time.sleep(0.3 if banner else 1)


def _shut_down_services(services: list[Service]) -> None:
    deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
    with suppress(KeyboardInterrupt):
        for service in services:
            service.interrupt()
        for service in services:
            service.wait(deadline)
    for service in services:
        service.kill()


def _require_free_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise Pdl1Error(
            f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}. "
            "Choose another --port or --host; the viewer takes the port after Dagster's."
        ) from None


def _is_listening(address: Path | tuple[str, int]) -> bool:
    with suppress(OSError):
        if isinstance(address, tuple):
            socket.create_connection(address, timeout=1).close()
            return True
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(address)) == 0
    return False


def _get_connect_host(host: str) -> str:
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def _build_url(host: str, port: int) -> str:
    name = _get_connect_host(host)
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"
