"""Migrate rows that were written with the tables of release 0.1.0."""

from importlib.resources import files

from pdl1_assets.db.connection import execute_sql
from pdl1_assets.db.migrations import CREATE_MIGRATIONS_TABLE, migrate_database

RESET_SCHEMA = """
    CREATE TEMPORARY TABLE released_migrations AS SELECT * FROM migrations WHERE name < '0006';
    DROP SCHEMA pdl1_data CASCADE;
"""


def migrate_released_rows(db, insert_script):
    paths = sorted((files("pdl1_assets_sql") / "migrations").glob("000[1-5]_*.sql"))
    migrations = [path.read_text(encoding="utf-8") for path in paths]
    for script in (RESET_SCHEMA, CREATE_MIGRATIONS_TABLE, *migrations, insert_script):
        db.exec_driver_sql(script, execution_options={"no_parameters": True})
    execute_sql(db, "INSERT INTO migrations SELECT * FROM released_migrations")
    migrate_database(db)
