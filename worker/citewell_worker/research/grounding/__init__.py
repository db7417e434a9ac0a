"""Checks, by code alone, of a claim against the texts it cites. `check` is the way in."""
