from typing import Any

import click

# The others are all checked through these.
_BASICS = ("postgres", "redis", "worker")


def _show(check: dict[str, Any]) -> None:
    mark = click.style("ok  ", fg="green") if check["ok"] else click.style("FAIL", fg="red", bold=True)
    click.echo(f"{mark}  {check['target']:<18} {check['detail']}")
    if check["hint"]:
        click.echo(f"{'':<25}{check['hint']}")


@click.command()
@click.argument("targets", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def command(targets: tuple[str, ...], as_json: bool) -> None:
    """Check the set-up with one real call to each part.

    Says how to mend what fails, and then exits with status 1. Name TARGETS, such as search:tavily, to
    check only those.
    """
    import json
    from concurrent.futures import ThreadPoolExecutor

    from citewell_cli.connect import connect

    checks: list[dict[str, Any]] = []
    with connect() as client, ThreadPoolExecutor(8) as threads:

        def run(names: list[str]) -> bool:
            for reply in threads.map(
                lambda name: client.request("POST", "/v1/checks", json={"target": name}), names
            ):
                checks.append(reply.json())
                if not as_json:
                    _show(checks[-1])
            return all(check["ok"] for check in checks)

        names = list(targets) or client.request("GET", "/v1/checks").json()["data"]
        others = [name for name in names if name not in _BASICS]
        if run([name for name in names if name in _BASICS]):
            run(others)
        elif others:
            click.echo(f"Not checked until that is mended: {', '.join(others)}.", err=True)
    if as_json:
        click.echo(json.dumps(checks, ensure_ascii=False, indent=2))
    elif not targets and not any(name.startswith("model") for name in names):
        click.echo(
            "No model is set, so jobs give a digest of passages. Set CITEWELL_MODEL for written reports."
        )
    if not all(check["ok"] for check in checks):
        raise SystemExit(1)
