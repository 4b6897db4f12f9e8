import tarfile
from pathlib import Path

import pytest

from pdl1_assets_tests.upgrade.snapshot import ARCHIVE_NAME


@pytest.fixture(scope="module")
def archive(deployment):
    """The directory into which the archive's backup/, scans/ and expected/ were extracted."""
    with tarfile.open(Path(__file__).with_name(ARCHIVE_NAME)) as file:
        file.extractall(deployment.directory, filter="data")
    return deployment.directory
