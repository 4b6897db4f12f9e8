"""Bring a database up to the schema in sql/, and refuse one that has drifted from it."""

import hashlib
import json
from importlib.metadata import version
from importlib.resources import files

from packaging.version import Version
from sqlalchemy import Connection, text

from pdl1_assets.assays.loader import list_assay_names, load_assays
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.method_versions import METHOD_VERSIONS

VIEWS = "views"
SOFTWARE_VERSION = version("pdl1-assets")
CREATE_MIGRATIONS_TABLE = """
    CREATE SCHEMA IF NOT EXISTS pdl1_data;
    CREATE TABLE IF NOT EXISTS pdl1_data.migrations (
        name text PRIMARY KEY, checksum text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now()
    )
"""


def migrate_database(connection: Connection) -> None:
    """Each migration runs once, in order. The views are replaced whenever any of them changes."""
    scripts = _read_scripts("migrations") | {
        VIEWS: "\n".join([_build_method_versions_view(), *_read_scripts(VIEWS).values()])
    }
    checksums = {name: hashlib.sha256(script.encode()).hexdigest() for name, script in scripts.items()}
    if _get_applied_checksums(connection) == checksums:
        return
    connection.execute(text("SELECT pg_advisory_xact_lock(hashtextextended('migrate', 0))"))
    _run_script(connection, CREATE_MIGRATIONS_TABLE)
    # The previous lock holder may have migrated already, and may be using the views.
    if (applied := _get_applied_checksums(connection)) == checksums:
        return
    for name, checksum in applied.items():
        if name != VIEWS and checksums.get(name) != checksum:
            raise Pdl1Error(
                f"The database holds a migration, {name}, that this version of pdl1-assets does not know. "
                "Upgrade pdl1-assets to the version that last used the database."
            )
    # Migration 0010 reads this setting.
    measures = json.dumps({name: assay.measure for name, assay in load_assays(list_assay_names()).items()})
    connection.execute(text("SELECT set_config('pdl1.primary_measures', :json, true)"), {"json": measures})
    for name, script in scripts.items():
        if name == VIEWS:
            _record_views(connection, checksums[VIEWS], applied.get(VIEWS))
        if name == VIEWS or name not in applied:
            _run_script(connection, script)
            connection.execute(
                text("""
                    INSERT INTO migrations (name, checksum) VALUES (:name, :checksum)
                    ON CONFLICT (name) DO UPDATE SET checksum = :checksum, applied_at = now()
                """),
                {"name": name, "checksum": checksums[name]},
            )


def _build_method_versions_view() -> str:
    rows = ", ".join(f"('{name}', {number})" for name, number in METHOD_VERSIONS.items())
    return f"CREATE OR REPLACE VIEW pdl1_data.method_versions (asset, version) AS VALUES {rows};"


def _record_views(connection: Connection, checksum: str, installed_checksum: str | None) -> None:
    """Refuse views of a lower version, or views of this version that others have already replaced.

    The second case covers two installs from different commits that report the same version.
    """
    own_version = Version(SOFTWARE_VERSION)
    for row in connection.execute(text("SELECT checksum, software_version FROM view_history")).all():
        recorded_version = Version(row.software_version)
        was_replaced = recorded_version == own_version and row.checksum == checksum != installed_checksum
        if recorded_version > own_version or was_replaced:
            raise Pdl1Error(
                "A newer install of pdl1-assets has updated this database's views, and this install "
                f"({SOFTWARE_VERSION}) would undo that. "
                "Upgrade pdl1-assets to the version that last used the database."
            )
    connection.execute(
        text("INSERT INTO view_history VALUES (:checksum, :version) ON CONFLICT DO NOTHING"),
        {"checksum": checksum, "version": SOFTWARE_VERSION},
    )


def _read_scripts(directory: str) -> dict[str, str]:
    sql_files = (
        file for file in files("pdl1_assets_sql").joinpath(directory).iterdir() if file.name.endswith(".sql")
    )
    return {
        file.name: file.read_text(encoding="utf-8") for file in sorted(sql_files, key=lambda file: file.name)
    }


def _get_applied_checksums(connection: Connection) -> dict[str, str]:
    if connection.scalar(text("SELECT to_regclass('pdl1_data.migrations')")) is None:
        return {}
    return {
        row.name: row.checksum for row in connection.execute(text("SELECT name, checksum FROM migrations"))
    }


def _run_script(connection: Connection, script: str) -> None:
    connection.exec_driver_sql(script, execution_options={"no_parameters": True})
