"""The commands that work on repositories."""

from pathlib import Path
from typing import Annotated

import typer

from ensembay import options, terminal
from ensembay.repository.options import BuildOptions
from ensembay.target import needing_server_extra

app = typer.Typer()


@app.command()
@options.with_build_options()
def build(
    settings: BuildOptions,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    source: options.Source = None,
    models: options.Models = None,
) -> None:
    """Build a repository that stock Triton loads."""
    with needing_server_extra():
        from ensembay.repository.build import build

    built = build(output, settings, models or ())
    for line in built.left_out:
        terminal.warn(line)
    terminal.out.print(f"Built {', '.join(built.pipelines)} in {output}")
