"""What benchmarks install, kept outside the repository."""

import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("CITEWELL_BENCH_CACHE") or Path.home() / ".cache" / "citewell-bench")


def run(*command: str | Path) -> None:
    """Run a set-up command, leaving standard output to the results."""
    subprocess.run(command, check=True, stdout=sys.stderr.fileno())


def install(name: str, base_python: str, *requirements: str) -> Path:
    """Make a virtual environment in the cache and return its interpreter."""
    python = CACHE / name / "bin" / "python"
    uv = Path(sys.executable).with_name("uv")
    if uv.exists():
        run(uv, "venv", "--quiet", "--allow-existing", "--python", base_python, CACHE / name)
        run(uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *requirements)
    else:
        run(base_python, "-m", "venv", CACHE / name)
        run(python, "-m", "pip", "install", "--quiet", *requirements)
    return python
