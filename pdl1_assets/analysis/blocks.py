"""Process a large image block by block, in bounded memory and on several threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

Window = tuple[slice, slice]
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class ExecutionOptions:
    """The thread count of `map_blocks`, and callbacks for the task name and the progress from 0 to 1."""

    threads: int = 1
    on_progress: Callable[[float], None] = lambda progress: None
    on_task: Callable[[str], None] = lambda name: None


_execution_options = ContextVar("pace", default=ExecutionOptions())  # noqa: B039 - Pace is frozen


@contextmanager
def use_execution_options(options: ExecutionOptions) -> Iterator[None]:
    token = _execution_options.set(options)
    try:
        yield
    finally:
        _execution_options.reset(token)


def use_thread_count(count: int) -> AbstractContextManager[None]:
    return use_execution_options(replace(_execution_options.get(), threads=count))


def get_thread_count() -> int:
    return _execution_options.get().threads


def begin_task(name: str) -> None:
    _execution_options.get().on_task(name)


def list_windows(shape: Sequence[int], side: int) -> list[Window]:
    """Cover an image with square windows, row by row; the last of a row or column may be smaller."""
    height, width = shape[:2]
    return [
        (slice(top, min(top + side, height)), slice(left, min(left + side, width)))
        for top in range(0, height, side)
        for left in range(0, width, side)
    ]


def scale_window(window: Window, factor: float) -> Window:
    rows, columns = (slice(round(span.start * factor), round(span.stop * factor)) for span in window)
    return rows, columns


def map_blocks(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` in order, buffering at most two results per thread."""
    _raise_malloc_trim_threshold()
    options = _execution_options.get()
    with ThreadPoolExecutor(options.threads) as pool:
        running: deque[Future[Result]] = deque(
            pool.submit(function, item) for item in items[: 2 * options.threads]
        )
        for index in range(len(items)):
            result = running.popleft().result()
            if (next_index := index + 2 * options.threads) < len(items):
                running.append(pool.submit(function, items[next_index]))
            options.on_progress((index + 1) / len(items))
            yield result


def _raise_malloc_trim_threshold() -> None:
    """Raise glibc's trim threshold, which is twice the largest freed allocation, up to 64 MB.

    Otherwise, reallocating a network's buffers for every block takes a sixth of the time.
    """
    np.empty(31 * 2**20, np.uint8)
