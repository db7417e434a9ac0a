"""One adapter for every OpenAI-compatible model server. `service` is the way in."""
