"""llama.cpp from conda-forge, and a model for it."""

import asyncio
import sys
from pathlib import Path

from bench.cache import CACHE, install, run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT_TOKENS = 4096


def server() -> Path:
    program = CACHE / "llama" / "bin" / "llama-server"
    if not program.exists():
        asyncio.run(_install(program.parents[1]))
    return program


async def _install(prefix: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], ["llama.cpp * cpu*"], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


def weights() -> Path:
    file = CACHE / f"{MODEL.rpartition('/')[2]}.gguf"
    if not file.exists():
        python = install("convert", sys.executable, "gguf", "huggingface_hub", "ml_dtypes", "safetensors")
        partial = file.with_suffix(".partial")
        run(python, "-I", Path(__file__).with_name("to_gguf.py"), MODEL, partial)
        partial.replace(file)
    return file
