"""`pdl1 prune`"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pdl1_assets.cli.confirmation import YesOption, require_confirmation
from pdl1_assets.cli.printing import print_line

if TYPE_CHECKING:
    from pdl1_assets.store.pixel_cache import CacheEntry

MAX_LISTED_SLIDE_COUNT = 20


def prune(
    include_recent: Annotated[
        bool, typer.Option("--all", help="Also the slides that were used in the last 7 days.")
    ] = False,
    yes: YesOption = False,
) -> None:
    """Free the disk space of cached pixels, which are rebuilt from the scans on demand.

    No result changes. A slide whose scan is missing or changed keeps its pixels.
    """
    from pdl1_assets.services.admin.pruning import MAX_IDLE_DAYS, execute_pruning, plan_pruning

    plan = plan_pruning(include_recent=include_recent)
    if plan.irreplaceable:
        kept = [entry for entry, _ in plan.irreplaceable]
        print_line(f"Keeping {_format_entries(kept)}, which cannot be rebuilt:")
        for entry, reason in plan.irreplaceable[:MAX_LISTED_SLIDE_COUNT]:
            print_line(f"  {entry.slide_id}: {reason}")
        if len(kept) > MAX_LISTED_SLIDE_COUNT:
            print_line(f"  and {len(kept) - MAX_LISTED_SLIDE_COUNT:,} more")
    if plan.recent:
        print_line(
            f"Keeping {_format_entries(plan.recent)} used in the last {MAX_IDLE_DAYS} days. "
            "`pdl1 prune --all` frees those too."
        )
    if not plan.removable:
        print_line("Nothing to free.")
        return
    require_confirmation(f"Free {_format_entries(plan.removable)}?", yes=yes)
    print_line(f"Freed {_format_entries(execute_pruning(plan))}.")


def _format_entries(entries: Sequence["CacheEntry"]) -> str:
    from rich.filesize import decimal

    size = decimal(sum(entry.size_bytes for entry in entries))
    return f"{size} of cached pixels of {len(entries):,} slide{'' if len(entries) == 1 else 's'}"
