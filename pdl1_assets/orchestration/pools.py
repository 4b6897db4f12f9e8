"""Select the local worker pool or the cluster pool."""

from pdl1_assets.orchestration.shared_pool import SharedPool
from pdl1_assets.orchestration.worker_pool import Pool
from pdl1_assets.settings import get_settings


def open_pool(expected_slide_count: int) -> Pool:
    """The pool accepts more slides than `expected_slide_count`."""
    if get_settings().redis_url is None:
        return SharedPool(expected_slide_count)
    from pdl1_assets.orchestration.cluster.pool import ClusterPool

    return ClusterPool()
