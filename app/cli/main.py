"""The `revell` command. Each command imports what it needs when it runs, so that the others start quickly."""

from collections.abc import Callable

import typer

from app.cli import account, backup, demo, devchain, memories, pay, serve, story, transfer
from app.cli.hosts import commands as hosts

PANELS: dict[str, list[Callable[..., None]]] = {
    "Run the service": [serve.serve, demo.demo, backup.backup, backup.restore],
    "Use a running server": [
        memories.boot,
        memories.remember,
        memories.recall,
        transfer.import_,
        transfer.export,
    ],
    "Connect an agent": [hosts.install, hosts.uninstall, hosts.doctor, hosts.mcp, hosts.hook],
    "Pay": [pay.pay, pay.sign_in, devchain.devchain, story.story],
}

cli = typer.Typer(
    help="Memory for AI agents.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's tracebacks show local variables, which hold keys and memory text.
    pretty_exceptions_enable=False,
)
cli.add_typer(account.commands, name="account", rich_help_panel="Run the service")
for panel, commands in PANELS.items():
    for command in commands:
        cli.command(command.__name__.rstrip("_").replace("_", "-"), rich_help_panel=panel)(command)
