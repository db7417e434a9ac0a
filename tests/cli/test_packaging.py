import ast
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import yaml
from packaging.utils import canonicalize_name

from citewell_cli.main import cli
from tests.support import ROOT, pins


def test_the_wheel_holds_every_file_of_every_package(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    assert packed == {
        path.relative_to((ROOT / package).parent).as_posix()
        for package in build["targets"]["wheel"]["packages"]
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {".sql", ".lua", ".html", ".js", ".css", ".typed"} <= {name[name.rfind(".") :] for name in packed}


def test_every_dependency_is_pinned():
    pinned = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines()[1:])
    for wanted in pins.declared():
        name = canonicalize_name(wanted.name)
        assert name in pinned and pinned[name] in wanted.specifier, (
            f"{name}: run `python -m tests.support.pins`"
        )


def test_a_plain_install_has_every_library_that_the_source_imports():
    # kombu imports `packaging` without declaring it.
    imported = {"packaging"}
    for folder in ("api", "cli", "core", "migrations", "worker"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    imported |= {alias.name.split(".")[0] for alias in node.names}
                elif isinstance(node, ast.ImportFrom):
                    imported.add(node.module.split(".")[0])
    outside = {name for name in imported - sys.stdlib_module_names if not name.startswith("citewell")}
    installed, providers = pins.installed_closure(dev=False), metadata.packages_distributions()
    missing = [name for name in outside if not installed.keys() & map(canonicalize_name, providers[name])]
    assert missing == []


def test_the_deployment_files_run_commands_that_exist():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"].values()
    commands = [service["command"] for service in services if "build" in service]
    for path in (ROOT / "deploy" / "kubernetes").glob("*.yaml"):
        for resource in yaml.safe_load_all(path.read_text()):
            pod = resource.get("spec", {}).get("template", {}).get("spec", {})
            containers = pod.get("containers", []) + pod.get("initContainers", [])
            commands += [container["args"] for container in containers if "args" in container]
    assert {command[0] for command in commands} == {"api", "worker", "migrate"}
    for name, *arguments in commands:
        cli.get_command(None, name).make_context(name, arguments)
