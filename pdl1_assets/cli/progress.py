"""Progress bars if stderr is a terminal, and log lines otherwise."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import progress as rich
from rich.console import Console

from pdl1_assets.analysis.blocks import ExecutionOptions
from pdl1_assets.cli.printing import CONTROL_CHARACTERS, print_stderr
from pdl1_assets.services.scoring.runs import ProgressListener


def _create_progress_bars() -> rich.Progress:
    console = Console(stderr=True)
    return rich.Progress(
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TaskProgressColumn(),
        rich.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


@contextmanager
def show_progress_bar(label: str, log_every: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a callback for the completed fraction. Without a terminal, log at each `log_every`."""
    with _create_progress_bars() as bars:
        if bars.disable:
            print_stderr(f"{label}...")
        bar = bars.add_task(label, total=1)

        def update_progress(fraction_done: float) -> None:
            if (
                bars.disable
                and log_every
                and fraction_done // log_every > bars.tasks[0].completed // log_every
            ):
                print_stderr(f"{label}: {fraction_done:.0%}")
            bars.update(bar, completed=fraction_done)

        yield update_progress


@contextmanager
def track_task_progress() -> Iterator[ExecutionOptions]:
    """Show one progress bar, for the current task."""
    with _create_progress_bars() as bars:
        bar = bars.add_task("starting", total=1.001)

        def start_task(task: str) -> None:
            if bars.disable and task != bars.tasks[0].description:
                print_stderr(f"{task}...")
            bars.reset(bar, description=task.translate(CONTROL_CHARACTERS))

        yield ExecutionOptions(
            on_progress=lambda fraction_done: bars.update(bar, completed=fraction_done), on_task=start_task
        )


@contextmanager
def track_slide_progress() -> Iterator[ProgressListener]:
    with _create_progress_bars() as bars:
        yield _SlideBars(bars)


class _SlideBars(ProgressListener):
    def __init__(self, bars: rich.Progress) -> None:
        self._bars = bars
        self._task_ids: dict[Path, rich.TaskID] = {}

    def on_start(self, file_count: int) -> None:
        self._file_count, self._finished_count = file_count, 0
        self._overall_task_id = self._bars.add_task(f"0 of {file_count} files", total=file_count)

    def on_progress(self, path: Path, task: str, fraction_done: float) -> None:
        if path not in self._task_ids:
            self._task_ids[path] = self._bars.add_task("", total=1.001)
        label = f"  {path.name[:40]}: {task}".translate(CONTROL_CHARACTERS)
        self._bars.update(self._task_ids[path], description=label, completed=fraction_done)

    def on_finish(self, path: Path) -> None:
        self._finished_count += 1
        if path in self._task_ids:
            self._bars.remove_task(self._task_ids.pop(path))
        self._bars.update(
            self._overall_task_id,
            advance=1,
            description=f"{self._finished_count} of {self._file_count} files",
        )
        if self._bars.disable:
            print_stderr(f"[{self._finished_count}/{self._file_count}] {path.name}")
