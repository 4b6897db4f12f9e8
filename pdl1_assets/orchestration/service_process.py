"""Run `python -m MODULE ARGUMENTS` in a process that exits with its children if `pdl1 up` is killed."""

import runpy
import sys

from pdl1_assets.startup import raise_gc_threshold
from pdl1_assets.system_resources import exit_with_parent

if __name__ == "__main__":
    exit_with_parent()
    raise_gc_threshold()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
