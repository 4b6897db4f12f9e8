"""Settings: environment variables, or a `.env` file, with the prefix PDL1_."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from pydantic import Field, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from pdl1_assets.domain.errors import UsageError

LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PDL1_", env_file=".env", env_ignore_empty=True, extra="ignore", frozen=True
    )

    home: Path = platformdirs.user_data_path("pdl1-assets")
    database_url: str | None = Field(default=None, repr=False)
    redis_url: str | None = Field(default=None, repr=False, pattern="^rediss?://")
    workers: int | None = Field(default=None, ge=1)
    cache_gb: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """The size limit of the tile stores. The default is a tenth of the disk, and at most 100."""
    sql_port: int | None = Field(default=None, ge=1, le=65535)
    """Where the embedded Postgres also listens on loopback, for analysts."""
    watch: str = ""
    """Directories to watch besides the inbox, as `assay=directory;assay=directory`."""
    settle_seconds: float = Field(default=10, ge=0)
    alert_urls: str = Field(default="", repr=False)
    alert_quiet_seconds: float = Field(default=30, ge=0)
    viewer_url: str = "http://127.0.0.1:3001"
    dagster_ui_url: str | None = None
    """The external URLs, if browsers connect through a proxy."""
    proxy_secret: str | None = Field(default=None, repr=False, min_length=16)
    """Turns logins on. The proxy sends it with each request, and the user's name in `user_header`."""
    user_header: str = Field(default="X-Forwarded-User", pattern=r"^[A-Za-z0-9_-]+$")
    reviewers: str = ""
    signers: str = ""
    operators: str = ""
    """The logins of each role, as `name;name`. Any other login is a reader's."""

    @field_validator("home")
    @classmethod
    def _resolve_home(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @field_validator("redis_url")
    @classmethod
    def _validate_cluster_database(cls, url: str | None, info: ValidationInfo) -> str | None:
        """Two machines that each started the embedded Postgres in a shared directory would corrupt it."""
        if url and not info.data.get("database_url") and urlsplit(url).hostname not in LOOPBACK:
            raise ValueError("a cluster of several machines needs PDL1_DATABASE_URL too")
        return url

    @field_validator("reviewers", "signers", "operators")
    @classmethod
    def _require_proxy_for_roles(cls, names: str, info: ValidationInfo) -> str:
        if names and not info.data.get("proxy_secret"):
            raise ValueError("roles need PDL1_PROXY_SECRET, without which anyone can give any name")
        return names

    @field_validator("watch")
    @classmethod
    def _normalize_watch(cls, watch: str) -> str:
        pairs = [pair.partition("=") for pair in watch.split(";") if pair.strip()]
        if not all(assay.strip() and directory.strip() for assay, _, directory in pairs):
            raise ValueError("write assay=directory, with semicolons between entries")
        return ";".join(
            f"{a.strip()}={Path(directory.strip()).expanduser().absolute()}" for a, _, directory in pairs
        )

    def list_watched_directories(self) -> list[tuple[str, Path]]:
        pairs = (pair.partition("=") for pair in self.watch.split(";") if pair)
        return [(assay, Path(directory)) for assay, _, directory in pairs]

    def get_data_directory(self, *names: str) -> Path:
        """Return a subdirectory of `home`, creating it if necessary. A new `home` is private to its owner."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory = self.home.joinpath(*names)
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def to_environment(self) -> dict[str, str]:
        """Return the variables for a child process whose working directory has no `.env` file."""
        return {f"PDL1_{name.upper()}": str(value) for name, value in self if value is not None}


_overridden: ContextVar[Settings | None] = ContextVar("overridden_settings", default=None)


@contextmanager
def override_settings(**values: object) -> Iterator[None]:
    """Override the settings with `values` within the block. None values are ignored."""
    update = {name: value for name, value in values.items() if value is not None}
    previous = _overridden.get()
    _overridden.set(get_settings().model_copy(update=update) if update else previous)
    try:
        yield
    finally:
        _overridden.set(previous)


def get_settings() -> Settings:
    if overridden := _overridden.get():
        return overridden
    env_file = Path(".env").absolute()
    variables = tuple((name, os.environ[name]) for name in os.environ if name.upper().startswith("PDL1_"))
    return _load_settings(variables, env_file, env_file.exists() and env_file.stat().st_mtime_ns)


@lru_cache(maxsize=8)
def _load_settings(*cache_key: object) -> Settings:
    """Cached, because loading takes a millisecond and every query needs the settings."""
    try:
        return Settings()
    except ValidationError as error:
        problems = "; ".join(f"PDL1_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise UsageError(f"A setting is invalid. {problems}.") from None
