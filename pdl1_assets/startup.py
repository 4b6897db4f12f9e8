"""Interpreter setup that runs before the heavy imports."""

import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


def raise_gc_threshold() -> None:
    """Imports create millions of long-lived objects, so frequent garbage collection wastes time."""
    gc.set_threshold(200_000, 50, 100)


@contextmanager
def defer_imports(names: Iterable[str]) -> Iterator[None]:
    """Within the block, importing one of `names` gives a proxy, which imports the module on first use.

    `importlib.util.LazyLoader` cannot do this, since an import statement already triggers its load.
    """
    proxies = [_ModuleProxy(name) for name in names if name not in sys.modules]
    sys.modules.update({proxy.__name__: proxy for proxy in proxies})
    try:
        yield
    finally:
        for proxy in proxies:
            _unregister_proxy(proxy)


class _ModuleProxy(ModuleType):
    def __getattr__(self, name: str) -> Any:
        _unregister_proxy(self)
        return getattr(import_module(self.__name__), name)


def _unregister_proxy(proxy: ModuleType) -> None:
    if sys.modules.get(proxy.__name__) is proxy:
        del sys.modules[proxy.__name__]
