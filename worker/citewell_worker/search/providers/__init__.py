"""One file a provider, named as in the settings. Each has a `PROVIDER`."""
