"""Run `pdl1 up` in a subprocess, poll its database, and receive its alerts."""

import json
import os
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil

from pdl1_assets.db.connection import DatabaseError, begin_transaction, execute_sql
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets_tests.deployment import PDL1
from pdl1_assets_tests.processes import find_free_port, is_listening

FAST_SETTINGS = {"PDL1_SETTLE_SECONDS": "2", "PDL1_ALERT_QUIET_SECONDS": "0", "PDL1_WORKERS": "1"}
COMMAND_LINES = {
    "worker": "pdl1_assets.orchestration.worker_process",
    "worker server": "pdl1_assets.orchestration.worker_server",
    "ingest run": "--multiprocessing-fork",
    "daemon": "dagster._daemon",
    "code server": "pdl1_assets.orchestration.code_server",
    "viewer": "pdl1_assets.viewer",
}


class UpProcess:
    def __init__(self, log, *options, **environment):
        self.log, self.port = log, _find_free_port_pair()
        self._command = [PDL1, "up", "--port", str(self.port), *options]
        self._environment = os.environ | FAST_SETTINGS | environment

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        with suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.wait()

    def start(self):
        with self.log.open("a") as output:
            self.process = psutil.Popen(
                self._command, env=self._environment, stdout=output, stderr=subprocess.STDOUT
            )

    def find_process(self, role):
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                if COMMAND_LINES[role] in child.cmdline():
                    return child
        return None


def try_query_rows(query):
    """Return the rows of `query`, or None while the database is unavailable."""
    with suppress(DatabaseError, Pdl1Error), begin_transaction() as db:
        return [tuple(row) for row in execute_sql(db, query)]
    return None


def poll_until(condition, timeout_seconds=400, interval_seconds=0.4):
    """Poll `condition` until it is truthy. The interval is long because each poll loads the database."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was not met within {timeout_seconds} s"
        time.sleep(interval_seconds)
    return result


def is_ingestion_complete(file_count):
    """Return whether at least `file_count` files have a status and no work is pending."""
    return try_query_rows(f"""
        SELECT (SELECT count(*) FROM slide_status) >= {file_count}
            AND NOT EXISTS (SELECT FROM inbox_files WHERE pending_since IS NOT NULL)
            AND NOT EXISTS (SELECT FROM slides WHERE due_at IS NOT NULL)
    """) == [(True,)]


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def start_webhook(port):
    """Serve on `port`, and yield the list of received JSON messages."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield received
        finally:
            server.shutdown()


def _find_free_port_pair():
    while is_listening((port := find_free_port()) + 1):
        pass
    return port
