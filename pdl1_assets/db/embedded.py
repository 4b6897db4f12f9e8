"""The Postgres server in the data directory, on a private socket and optionally a TCP port."""

import hashlib
import os
import pwd
import secrets
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from pdl1_assets.db.binaries import find_bundled_package, find_server_binaries
from pdl1_assets.domain.errors import Pdl1Error

ROLE = DATABASE = "pdl1"
IDENTITY_FILE = "data-directory-id"
SOCKET_DIRECTORY_LINE = 4
"""The index of that line in postmaster.pid."""
# A lab's tables fit in memory, where an index is nearly as cheap as a scan.
CONFIGURATION = """
jit = off
random_page_cost = 1.1
work_mem = 32MB
log_min_error_statement = panic
"""


class EmbeddedPostgres:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._data = home / "postgres"
        self._lock = FileLock(home / "postgres.lock")

    def start(self, tcp_port: int | None = None) -> dict[str, str]:
        """Start the server unless it runs, and return libpq's keywords for connecting."""
        with self._lock:
            if not self._data.exists():
                self._create_cluster()
            password = (self._data / "password").read_text()
            socket_directory = self._find_socket_directory(password)
            if not (port := _get_listening_port(socket_directory)):
                (socket_directory / IDENTITY_FILE).write_text(self._get_identity())
                port, address = (tcp_port, "127.0.0.1") if tcp_port else (5432, "")
                options = (
                    f"-p {port} -c listen_addresses='{address}' -c unix_socket_directories={socket_directory}"
                )
                self._run_program(
                    "pg_ctl", self._data, "start", "--wait", "--timeout=600", "--options", options
                )
        return {
            "host": str(socket_directory),
            "port": str(port),
            "user": ROLE,
            "password": password,
            "dbname": DATABASE,
        }

    def stop(self) -> bool:
        """Stop the server, and return whether it was running."""
        if not self._data.exists():
            return False
        with self._lock:
            socket_directory = self._find_socket_directory((self._data / "password").read_text())
            if was_running := bool(_get_listening_port(socket_directory)):
                self._run_program("pg_ctl", self._data, "stop", "--wait", "--mode=fast")
            shutil.rmtree(socket_directory)
            if os.geteuid() == 0:
                shutil.rmtree(self._create_socket_directory("programs"))
            return was_running

    def _create_cluster(self) -> None:
        temporary_path = self._home / "postgres.draft"
        shutil.rmtree(temporary_path, ignore_errors=True)
        temporary_path.mkdir(mode=0o700)
        password = secrets.token_hex(24)
        try:
            os.chown(temporary_path, *self._get_owner())
            self._run_program(
                "initdb", temporary_path, "--auth=reject", "--encoding=UTF8", "--locale=C", "--no-sync"
            )
            (temporary_path / "pg_hba.conf").write_text(
                f"local {DATABASE} all scram-sha-256\nhost {DATABASE} all 127.0.0.1/32 scram-sha-256\n"
            )
            with (temporary_path / "postgresql.conf").open("a") as configuration:
                configuration.write(CONFIGURATION)
            (temporary_path / "password").write_text(password)
            script = (
                f"CREATE ROLE {ROLE} LOGIN CREATEROLE PASSWORD '{password}'\n"
                f"CREATE DATABASE {DATABASE} OWNER {ROLE}\n"
            )
            self._run_program(
                "postgres", temporary_path, "--single", "-c", "exit_on_error=on", "postgres", script=script
            )
            os.chown(temporary_path / "password", *self._get_owner())
            self._run_program("initdb", temporary_path, "--sync-only")
            temporary_path.rename(self._data)
        finally:
            shutil.rmtree(temporary_path, ignore_errors=True)

    def _get_owner(self) -> tuple[int, int]:
        """Return the server's uid and gid. Postgres refuses to run as root."""
        if os.geteuid() != 0:
            return os.geteuid(), os.getegid()
        if self._data.exists():
            return self._data.stat().st_uid, self._data.stat().st_gid
        try:
            user = pwd.getpwnam("postgres")
        except KeyError:
            user = pwd.getpwnam("nobody")
        return user.pw_uid, user.pw_gid

    def _get_identity(self) -> str:
        """A value that moving the data directory keeps, and that copying it changes."""
        status = self._data.stat()
        return f"{status.st_dev}:{status.st_ino}"

    def _find_socket_directory(self, password: str) -> Path:
        """A server that was started before the data directory was moved keeps its earlier sockets.

        A copy of the data directory has the same postmaster.pid, but must not use the original's server.
        """
        with suppress(OSError, IndexError):
            pid_file_lines = (self._data / "postmaster.pid").read_bytes().splitlines()
            directory = Path(os.fsdecode(pid_file_lines[SOCKET_DIRECTORY_LINE]))
            is_own = directory.lstat().st_uid == self._get_owner()[0]
            if is_own and (directory / IDENTITY_FILE).read_text() == self._get_identity():
                return directory
        return self._create_socket_directory(password)

    def _create_socket_directory(self, secret: str) -> Path:
        """A socket path is limited to about 100 bytes, so it cannot be in the data directory."""
        name = hashlib.sha256(f"{secret}{self._home}".encode()).hexdigest()[:16]
        directory = Path("/tmp") / f"pdl1-{name}"
        if not os.path.lexists(directory):
            directory.mkdir(mode=0o700)
            os.chown(directory, *self._get_owner())
        if directory.lstat().st_uid != self._get_owner()[0]:
            raise Pdl1Error(f"{directory} belongs to another user. Have it removed, and try again.")
        return directory

    def _run_program(self, program: str, data: Path, *arguments: str, script: str = "") -> None:
        version_file = data / "PG_VERSION"
        programs = find_server_binaries(int(version_file.read_text()) if version_file.exists() else None)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        descriptor = os.open(data, os.O_RDONLY)
        process_options: dict[str, Any] = {}
        environment["PGDATA"] = str(data)
        if os.geteuid() == 0:
            # The server's user may be unable to traverse root's directories, but can inherit a descriptor.
            user, group = self._get_owner()
            process_options = {"user": user, "group": group, "extra_groups": [], "pass_fds": [descriptor]}
            environment["PGDATA"] = f"/proc/self/fd/{descriptor}"
            programs = self._get_accessible_binaries(programs, process_options)
        log = self._home / "postgres.log"
        try:
            with log.open("a") as output:
                process = subprocess.run(
                    [programs / program, *arguments],
                    input=script.encode(),
                    stdout=output,
                    stderr=output,
                    env=environment,
                    cwd="/",
                    start_new_session=True,
                    **process_options,
                )
        finally:
            os.close(descriptor)
        if process.returncode:
            last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-6:])
            raise Pdl1Error(f"The embedded Postgres failed. The end of {log}:\n{last_lines}")

    def _get_accessible_binaries(self, programs: Path, process_options: dict[str, Any]) -> Path:
        """Return `programs`, or a copy if the server's user cannot execute them there."""
        if subprocess.run(["test", "-x", programs / "postgres"], cwd="/", **process_options).returncode == 0:
            return programs
        package = find_bundled_package()
        if package is None:
            raise Pdl1Error(f"An unprivileged user cannot run {programs}. Install Postgres system-wide.")
        if not programs.is_relative_to(package):
            programs = package / "pginstall" / "bin"
        copy = self._create_socket_directory("programs") / programs.parent.name
        if not copy.exists():
            temporary_path = copy.with_suffix(".draft")
            libraries = package.with_suffix(".libs")
            shutil.copytree(
                programs.parent, temporary_path / package.name / programs.parent.name, dirs_exist_ok=True
            )
            shutil.copytree(libraries, temporary_path / libraries.name, dirs_exist_ok=True)
            temporary_path.rename(copy)
        return copy / programs.relative_to(package.parent)


def _get_listening_port(socket_directory: Path) -> int | None:
    for file in socket_directory.glob(".s.PGSQL.*[0-9]"):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(file)) == 0:
                return int(file.suffix[1:])
    return None
