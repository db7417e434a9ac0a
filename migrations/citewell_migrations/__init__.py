"""Alembic migrations. A revision's file name starts with its number."""

from pathlib import Path

import psycopg

from citewell.errors import Conflict

FOLDER = Path(__file__).parent
_LOCK = 0x63697465


def newest() -> str:
    return max(path.name.split("_")[0] for path in (FOLDER / "versions").glob("[0-9]*.py"))


def current(database_url: str) -> str | None:
    with psycopg.connect(database_url, connect_timeout=5) as connection:
        try:
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
        except psycopg.errors.UndefinedTable:
            return None
        return row[0] if row else None


def upgrade(database_url: str) -> None:
    """Safe to run at every start, from several processes at once."""
    # Importing Alembic takes longer than the rest of a warm start.
    revision = current(database_url)
    if revision == newest():
        return
    if revision and revision > newest():
        raise Conflict(f"A newer Citewell has upgraded this database (to revision {revision}). Use that one.")
    import sqlalchemy
    from alembic import command, config

    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(database_url), poolclass=sqlalchemy.NullPool
    )
    with engine.begin() as connection:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
        connection.exec_driver_sql("SET LOCAL lock_timeout = '30s'")
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
        command.upgrade(settings, "head")
