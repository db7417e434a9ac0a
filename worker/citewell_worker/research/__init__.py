"""The research loop. `flow.py` says what comes next; each other stage is a module of its own."""
