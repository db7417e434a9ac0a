"""Real servers that run offline: Debian's manuals, a searx that searches them, and a model in llama.cpp.

    with real_servers() as env:
        subprocess.run(["citewell", "ask", "What does VACUUM do?"], env=os.environ | env)

`python -m bench.real` does the same from a shell. It needs Debian. The first run installs what is
missing: packages with apt-get, and llama.cpp and the model (about 600 MB) into ~/.cache/citewell-bench,
or CITEWELL_BENCH_CACHE. The model is tiny and writes nonsense, which makes it a good worst case.
"""

from bench.real.servers import real_servers

__all__ = ["real_servers"]
