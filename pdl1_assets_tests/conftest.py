import os
import zlib
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from pdl1_assets.db.connection import stop_embedded_server
from pdl1_assets.startup import raise_gc_threshold
from pdl1_assets_tests.deployment import Deployment, use_in_process_pool

raise_gc_threshold()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# Hypothesis also draws constants from the imported modules, so examples would depend on the tests run before.
patch.object(providers, "_get_local_constants", lambda: providers._local_constants).start()


@pytest.fixture(scope="session")
def reference_data():
    directory = os.environ.get("PDL1_REFERENCE_DATA")
    if not directory:
        pytest.skip("PDL1_REFERENCE_DATA does not name the public reference data")
    return Path(directory).resolve()


@pytest.fixture(scope="session", autouse=True)
def _isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDL1_HOME", str(tmp_path_factory.mktemp("unused")))
        patch.setenv("PDL1_DATABASE_URL", "")
        patch.setenv("PDL1_REDIS_URL", "")
        yield


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A data directory with an embedded Postgres, shared by the tests of one module."""
    directory = tmp_path_factory.mktemp("a lab")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDL1_HOME", str(directory / "home"))
        yield Deployment(directory)
        stop_embedded_server()


@pytest.fixture(scope="module")
def in_process_pool():
    with use_in_process_pool():
        yield


@pytest.fixture
def batch_fixture(deployment, request):
    from pdl1_assets_tests.batches import BatchFixture

    return BatchFixture(deployment, f"assay-{zlib.crc32(request.node.nodeid.encode())}")


def pytest_collection_modifyitems(items):
    """Schedule the slowest modules first, to balance the load across pytest workers."""
    slow_modules = (
        "test_fault_injection",
        "test_published_pipeline",
        "test_up",
        "test_manual",
        "test_docker",
        "test_cluster",
    )
    items.sort(key=lambda item: item.path.stem not in (*slow_modules, "test_release_rules"))
