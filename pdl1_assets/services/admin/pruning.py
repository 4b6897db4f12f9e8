"""Free the tile stores that can be rebuilt from their scans."""

import time
from dataclasses import dataclass, replace

from pdl1_assets.pipeline.previews import prune_previews
from pdl1_assets.pipeline.slide_pixels import find_rebuild_obstacle
from pdl1_assets.store import pixel_cache
from pdl1_assets.store.pixel_cache import CacheEntry

MAX_IDLE_DAYS = 7


@dataclass(frozen=True)
class PrunePlan:
    removable: list[CacheEntry]
    recent: list[CacheEntry]
    irreplaceable: list[tuple[CacheEntry, str]]
    """Each with the reason why it cannot be rebuilt."""


def plan_pruning(*, include_recent: bool) -> PrunePlan:
    """Select the stores that were not used for MAX_IDLE_DAYS, and the oldest of those over the size limit."""
    entries = pixel_cache.list_cache_entries(with_zarr_stores=True)
    excess_bytes = sum(entry.size_bytes for entry in entries) - pixel_cache.get_cache_limit_bytes()
    idle_since = time.time() - MAX_IDLE_DAYS * 24 * 3600
    plan = PrunePlan([], [], [])
    for entry in entries:
        if not include_recent and excess_bytes <= 0 and entry.used_at > idle_since:
            plan.recent.append(entry)
        elif obstacle := find_rebuild_obstacle(entry.slide_id):
            plan.irreplaceable.append((entry, obstacle))
        else:
            plan.removable.append(entry)
            excess_bytes -= entry.size_bytes
    return plan


def execute_pruning(plan: PrunePlan) -> list[CacheEntry]:
    """Return the removed stores. Each scan is checked again, since the plan may have awaited confirmation."""
    removed = []
    for entry in plan.removable:
        if not find_rebuild_obstacle(entry.slide_id):
            pixel_cache.remove_zarr_stores(entry.slide_id)
            pixel_cache.remove_cache(entry.slide_id)
            removed.append(replace(entry, size_bytes=entry.size_bytes + prune_previews(entry.slide_id)))
    return removed
