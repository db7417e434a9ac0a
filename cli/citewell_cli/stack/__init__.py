"""Runs Citewell on one machine: private servers, the API and workers."""
