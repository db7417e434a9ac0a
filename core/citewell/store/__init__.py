"""Postgres is the truth. Store functions take a `Tx` first and never commit."""
