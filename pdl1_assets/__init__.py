"""PD-L1 whole-slide scans in, scores in SQL out.

    import pdl1_assets as pdl1

    pdl1.score("scans/", "22c3-lung")
    cells = pdl1.cells("slide-17")

The functions use the same data directory (PDL1_HOME), settings and assets as the `pdl1` commands.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["cells", "clusters", "embeddings", "masks", "score", "scores", "show", "sql"]

if TYPE_CHECKING:
    from pdl1_assets.api import cells, clusters, embeddings, masks, score, scores, show, sql
else:
    # Every command imports this package, so the API's slow imports wait for its first use.
    def __getattr__(name: str) -> object:
        if name not in (*__all__, "api"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        api = import_module("pdl1_assets.api")
        return api if name == "api" else getattr(api, name)

    def __dir__() -> list[str]:
        return [
            *__all__,
            "api",
            *(name for name in globals() if name.startswith("__") and name not in _HOOKS),
        ]

    _HOOKS = ("__getattr__", "__dir__")
