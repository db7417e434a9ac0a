import click

from citewell_cli.connect import connect


@click.command("mcp")
def command() -> None:
    """Serve MCP on standard input and output.

    Uses a running server, or else starts what it needs.
    """
    import asyncio

    from citewell import AsyncClient
    from citewell.mcp_tools import build

    async def serve(url: str, key: str) -> None:
        async with AsyncClient(url, key) as client:
            await build(lambda _: client).run_stdio_async()

    with connect() as client:
        asyncio.run(serve(client.url, client.key))
