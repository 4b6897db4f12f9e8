"""A small dataclass of arrays and plain values, in one `.npz` file and without pickle."""

import json
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Record = TypeVar("Record")
PLAIN_VALUES = "plain_values_json"


def write_record(path: Path, record: Any) -> None:
    arrays: dict[str, Any] = {k: v for k, v in vars(record).items() if isinstance(v, np.ndarray)}
    plain = {name: value for name, value in vars(record).items() if name not in arrays}
    arrays[PLAIN_VALUES] = json.dumps(plain, default=np.generic.item)
    np.savez_compressed(path, **arrays)


def read_record(path: Path, kind: type[Record]) -> Record:
    with np.load(path) as file:
        arrays = dict(file)
    plain = json.loads(arrays.pop(PLAIN_VALUES).item())
    return kind(**arrays, **{k: tuple(v) if isinstance(v, list) else v for k, v in plain.items()})
