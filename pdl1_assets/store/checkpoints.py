"""The state of an unfinished training run."""

from pathlib import Path

from safetensors.torch import load_file, save_file

from pdl1_assets.analysis.learning.loop import State
from pdl1_assets.store.atomic import write_atomically


class CheckpointFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self) -> State | None:
        return load_file(self._path) if self._path.exists() else None

    def save(self, state: State) -> None:
        with write_atomically(self._path) as temporary_path:
            save_file({name: value.cpu().contiguous() for name, value in state.items()}, temporary_path)
