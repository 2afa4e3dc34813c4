"""The `skiff` command."""

import typer

from skiff.cli import bench, demo, info, prefix, run, serve

app = typer.Typer(
    help="Read, write and compute on memory in another process or machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(info.info)
app.command()(prefix.prefix)
# Options after the program's name are the program's.
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(bench.bench)
