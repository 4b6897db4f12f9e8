"""Write the archive that test_upgrade.py opens, by running scenario.py with the released commit's code.

Run it from a git checkout: python -m pdl1_assets_tests.upgrade.write_archive
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from pdl1_assets_tests.upgrade.snapshot import ARCHIVE_NAME, ORIGINAL_ROOT

RELEASE_COMMIT = "3d389ad"
DIRECTORY = Path(__file__).parent


def run_scenario(root):
    with tempfile.TemporaryDirectory() as checkout:
        sources = subprocess.check_output(["git", "archive", RELEASE_COMMIT], cwd=DIRECTORY.parents[1])
        subprocess.run(["tar", "-x", "-C", checkout], input=sources, check=True)
        Path(checkout, "pdl1_assets_sql").symlink_to("sql")
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PDL1_")}
        environment |= {"PYTHONPATH": checkout, "PDL1_HOME": str(root / "home")}
        subprocess.run([sys.executable, DIRECTORY / "scenario.py"], cwd=root, env=environment, check=True)


def remove_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_archive():
    root = Path(ORIGINAL_ROOT)
    root.mkdir()
    try:
        run_scenario(root)
        with tarfile.open(DIRECTORY / ARCHIVE_NAME, "w:xz", preset=9) as archive:
            for name in ("backup", "scans", "expected"):
                archive.add(root / name, name, filter=remove_owner)
    finally:
        shutil.rmtree(root)


if __name__ == "__main__":
    write_archive()
