"""`python -m tests.support.pins` writes constraints.txt: what pyproject.toml needs, as installed here."""

import tomllib
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.environment import ROOT

HEADER = "# The versions that the tests last passed with. Written by `python -m tests.support.pins`.\n"


def declared(dev=True):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + (project["optional-dependencies"]["dev"] if dev else [])
    return [Requirement(line) for line in lines]


def installed_closure(dev=True):
    versions, seen, waiting = {}, set(), declared(dev)
    while waiting:
        wanted = waiting.pop()
        name = canonicalize_name(wanted.name)
        versions[name] = metadata.version(name)
        for extra in {"", *wanted.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = map(Requirement, metadata.requires(name) or [])
                waiting += [
                    need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})
                ]
    return versions


if __name__ == "__main__":
    pins = (f"{name}=={version}\n" for name, version in sorted(installed_closure().items()))
    (ROOT / "constraints.txt").write_text(HEADER + "".join(pins))
