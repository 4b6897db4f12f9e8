"""The service of `pdl1 up` that keeps workers warm, and runs the slides that `SharedPool` sends."""

import socket
import sys
import threading
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from queue import Empty, SimpleQueue

from pdl1_assets.orchestration.shared_pool import publish_server_address
from pdl1_assets.orchestration.worker_pool import WorkerPool

IDLE_TIMEOUT_SECONDS = 600
"""After this long without a slide, all workers but one stop, which frees their memory."""


def serve_workers(socket_path: str) -> None:
    clients: SimpleQueue[Connection] = SimpleQueue()
    # A killed server leaves its socket.
    Path(socket_path).unlink(missing_ok=True)
    listener = Listener(socket_path, backlog=socket.SOMAXCONN, authkey=publish_server_address(socket_path))
    threading.Thread(target=_accept_clients, args=[listener, clients], daemon=True).start()
    with WorkerPool(preload=True) as pool:
        while True:
            _serve_until_idle(pool, clients)
            pool.stop_surplus_workers()


def _accept_clients(listener: Listener, clients: SimpleQueue[Connection]) -> None:
    while True:
        with suppress(AuthenticationError, EOFError, OSError):
            clients.put(listener.accept())


def _serve_until_idle(pool: WorkerPool, clients: SimpleQueue[Connection]) -> None:
    threads: list[threading.Thread] = []
    while True:
        try:
            client = clients.get(timeout=IDLE_TIMEOUT_SECONDS)
        except Empty:
            if any(thread.is_alive() for thread in threads):
                continue
            return
        thread = threading.Thread(target=_serve_client, args=[pool, client], daemon=True)
        thread.start()
        threads = [*filter(threading.Thread.is_alive, threads), thread]


def _serve_client(pool: WorkerPool, client: Connection) -> None:
    """If the client disconnects, the next progress message fails, which stops the slide's worker."""
    with client, suppress(EOFError, OSError):
        slide_id = client.recv()
        run = pool.score(slide_id, lambda task, fraction_done: client.send(("progress", task, fraction_done)))
        client.send(("ended", run.result()))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        serve_workers(sys.argv[1])
