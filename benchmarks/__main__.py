"""Run every benchmark, or those named: `make bench ONLY="routes commands"`."""

import os
import pkgutil
import platform
import subprocess
import sys
from pathlib import Path

from pdl1_assets.system_resources import get_cpu_count

FIRST_BENCHMARKS = ["routes", "commands"]
DIRECTORY = Path(__file__).parent

runnable = [
    module.name
    for module in pkgutil.iter_modules([str(DIRECTORY)])
    if not module.ispkg and "\ndef main(" in (DIRECTORY / f"{module.name}.py").read_text()
]
selected = sys.argv[1:] or [*FIRST_BENCHMARKS, *(name for name in runnable if name not in FIRST_BENCHMARKS)]
if unknown := set(selected) - set(runnable):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {', '.join(runnable)}.")
print(f"{get_cpu_count()} cores, Python {platform.python_version()}, load {os.getloadavg()[0]:.1f}")
failed = []
for name in selected:
    print(f"\n## {name}\n", flush=True)
    # One process per benchmark, so that each starts with cold imports and caches.
    if subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"]).returncode:
        failed.append(name)
sys.exit(f"These benchmarks failed: {', '.join(failed)}." if failed else 0)
