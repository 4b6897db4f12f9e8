"""Serve the viewer. `pdl1 up` starts this."""

import gc
from threading import Thread

import typer
import uvicorn

from pdl1_assets.services.review.annotation_rescoring import preload_dependencies
from pdl1_assets.viewer.app import create_app
from pdl1_assets.viewer.routes.decisions import review_lock


def serve(host: str = "127.0.0.1", port: int = 3001, dagster_url: str = "http://127.0.0.1:3000") -> None:
    app = create_app(dagster_url)
    Thread(target=_warm_up, daemon=True).start()
    # An access log would hold the names that people search for.
    uvicorn.run(app, host=host, port=port, log_level="warning", access_log=False)


def _warm_up() -> None:
    with review_lock:
        preload_dependencies()
    # Otherwise each full garbage collection would traverse the imported modules and delay a request.
    gc.freeze()


if __name__ == "__main__":
    typer.run(serve)
