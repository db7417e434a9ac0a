"""Whether a stack stays flat over many jobs: `python -m bench.soak [--jobs 2000]`.

Jobs run in eight waves against the hostile test world with no delays. A fifth of each wave bypasses the
cache, so pages are parsed and Chromium is used throughout. The second half is compared with the first.
"""

import argparse
import sys
from contextlib import suppress

import psutil

from bench.fleet import finish
from bench.load import Check, show, topics
from tests.support import Stack
from tests.world import WorldProcess

WAVES = 8
# How far the second half's highest reading may pass the first half's: a share, plus a number.
ALLOWED = {
    "Memory without Chromium, MB": (0.15, 0),
    "Open files": (0.15, 20),
    "Postgres connections": (0, 3),
    "Redis connections": (0, 5),
    "Redis keys": (0.15, 20),
    "Browser processes": (0, 3),
}


def readings(stack):
    memory = files = browsers = 0
    for process in stack.processes():
        with suppress(psutil.NoSuchProcess):
            if "chrom" in process.name():
                browsers += 1
            else:
                memory += process.memory_full_info().pss / 1e6
                files += process.num_fds()
    sql = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    redis = stack.store.queue.redis
    values = [
        memory,
        files,
        stack.store.call(lambda tx: tx.value(sql)),
        len(redis.client_list()),
        redis.dbsize(),
        browsers,
    ]
    return dict(zip(ALLOWED, map(round, values), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    count = parser.parse_args().jobs // WAVES
    listed, taken, done = topics(None, count * WAVES), [], 0
    with WorldProcess(pace=0, hostile=True) as world, Stack(world.env, workers=2) as stack:
        for wave in range(WAVES):
            part = listed[wave * count : (wave + 1) * count]
            asked = [{"topics": part[: count // 5], "fresh": True}, {"topics": part[count // 5 :]}]
            batches = [
                stack.http.post("/v1/batches", json=one | {"depth": "quick"}).json()["id"] for one in asked
            ]
            done += sum(finish(stack, batch)["completed"] for batch in batches)
            world.clear()
            taken.append(readings(stack))
            print(done, taken[-1], file=sys.stderr, flush=True)
    checks = [Check("Completed", str(done), str(len(listed)), done == len(listed))]
    for name, (share, more) in ALLOWED.items():
        early, late = (max(one[name] for one in half) for half in (taken[: WAVES // 2], taken[WAVES // 2 :]))
        checks.append(Check(name, f"{early}, then {late}", "flat", late <= early * (1 + share) + more))
    sys.exit(not show("Soak", checks))


if __name__ == "__main__":
    main()
