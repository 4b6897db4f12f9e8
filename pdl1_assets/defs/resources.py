"""The database and the file store. Every service that a run calls uses the run's resources."""

from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import Field

from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.pipeline.slide_pixels import share_decoded_pixels
from pdl1_assets.settings import override_settings


class DatabaseResource(dg.ConfigurableResource["DatabaseResource"]):
    """The Postgres database with the slides, scores, labels and decisions."""

    url: str | None = Field(
        default=None, description="Default: PDL1_DATABASE_URL, or else the embedded server."
    )

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[Self]:
        with override_settings(database_url=self.url):
            yield self

    def begin_transaction(self) -> AbstractContextManager[Connection]:
        return begin_transaction()


class StoreResource(dg.ConfigurableResource["StoreResource"]):
    """The data directory with the tiles, cell tables, models and reports."""

    directory: str | None = Field(default=None, description="Default: PDL1_HOME.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[Self]:
        home = Path(self.directory).resolve() if self.directory else None
        with override_settings(home=home), share_decoded_pixels():
            yield self
