"""`pdl1 worker`"""

from typing import Annotated

import typer


def worker(
    threads: Annotated[
        int | None, typer.Option(min=1, help="For each slide. By default the slides share all cores.")
    ] = None,
) -> None:
    """Score slides for the cluster in PDL1_REDIS_URL, until Ctrl-C.

    The machine must share the database, and see PDL1_HOME and the scans at the same paths.
    It scores PDL1_WORKERS slides at once: by default one for each core that has the memory for it.
    """
    from pdl1_assets.cli.printing import print_stderr
    from pdl1_assets.services.admin.cluster import join_cluster

    join_cluster(
        threads,
        lambda slide_count, thread_count: print_stderr(
            f"Working. Slides at once: {slide_count}. Threads for each: {thread_count}."
        ),
    )
