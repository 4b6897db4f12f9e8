"""Other open tools, each installed into an environment of its own, since they cannot share one."""

import subprocess
import sys
from pathlib import Path

import platformdirs

DIRECTORY = Path(__file__).parent
ENVIRONMENTS = platformdirs.user_cache_path("pdl1-assets") / "rivals"
REQUIREMENTS = {
    "tiatoolbox": ["tiatoolbox==2.1.3", "openslide-bin"],
    "histomicstk": ["histomicstk==1.4.0", "openslide-python", "openslide-bin"],
}


def build_tool_command(tool: str) -> list[Path]:
    """Return the command for `run_<tool>.py`, which times itself so that imports are excluded."""
    python, uv = ENVIRONMENTS / tool / "bin" / "python", Path(sys.executable).with_name("uv")
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, ENVIRONMENTS / tool], check=True)
    options = ["--quiet", "--python", python, "--override", DIRECTORY / "overrides.txt"]
    subprocess.run([uv, "pip", "install", *options, *REQUIREMENTS[tool]], check=True)
    return [python, DIRECTORY / f"run_{tool}.py"]
