"""Find an assay by name. A lab's file in PDL1_HOME/assays adds one, or overlays a built-in one."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.toml_text import parse_toml
from pdl1_assets.settings import get_settings

BUILT_IN_DIRECTORY = Path(__file__).parent
ASSAY_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9._-]*")


def load_assay(name: str) -> Assay:
    name = name.strip().lower()
    files = _resolve_assay_files(name)
    merged: dict[str, Any] = {}
    for file in files:
        for key, value in _read_assay_file(file).items():
            earlier = merged.get(key)
            merged[key] = earlier | value if isinstance(earlier, dict) and isinstance(value, dict) else value
    merged.pop("extends", None)
    try:
        return Assay.model_validate({"description": name} | merged | {"name": name})
    except ValidationError as error:
        problems = "".join(f"\n  {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UsageError(f"Correct the assay file {files[-1]}:{problems}") from None


def load_assays(names: Iterable[str]) -> dict[str, Assay]:
    """Skip each assay whose file is missing or invalid."""
    assays = {}
    for name in names:
        with suppress(UsageError):
            assays[name] = load_assay(name)
    return assays


def list_assay_names() -> list[str]:
    return sorted(_get_files_by_name())


def load_cell_assay(name: str) -> Assay:
    if "tps_star" not in (assay := load_assay(name)).scales:
        raise UsageError(f"{assay.name} counts no cells. Choose an assay that measures TPS*.")
    return assay.select_measure("tps_star")


def _get_files_by_name() -> dict[str, list[Path]]:
    files_by_name: dict[str, list[Path]] = {}
    for directory in (BUILT_IN_DIRECTORY, get_settings().home / "assays"):
        for file in sorted(directory.glob("[!.]*.toml")):
            files_by_name.setdefault(file.stem.lower(), []).append(file)
    return files_by_name


def _resolve_assay_files(name: str, extended_by: tuple[str, ...] = ()) -> list[Path]:
    """Return the files that define the assay `name`, each overriding those before it."""
    known = _get_files_by_name()
    if name not in known:
        raise UsageError(f"There is no assay {name!r}. Choose from: {', '.join(sorted(known))}.")
    files = known[name]
    if not ASSAY_NAME_PATTERN.fullmatch(name):
        raise UsageError(f"Rename {files[-1]}: an assay's name has only letters, digits, '.', '-' and '_'.")
    if name in extended_by:
        raise UsageError(f"The assay {name!r} extends itself. Correct `extends` in {files[-1]}.")
    parents = [str(keys["extends"]).lower() for keys in map(_read_assay_file, files) if "extends" in keys]
    return [*_resolve_assay_files(parents[-1], (*extended_by, name)), *files] if parents else files


def _read_assay_file(file: Path) -> dict[str, Any]:
    return parse_toml(file.read_bytes(), f"The assay file {file}")
