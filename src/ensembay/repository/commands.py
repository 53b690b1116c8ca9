"""The commands that work on repositories."""

from pathlib import Path
from typing import Annotated

import typer

from ensembay import options, terminal

app = typer.Typer()


@app.command()
def build(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    source: options.Source = None,
    models: options.Models = None,
    weights: options.Weights = None,
) -> None:
    """Build a repository that stock Triton loads."""
    from ensembay.repository.build import build

    built = build(output, options.build_options(source=source, weights=weights), models or ())
    for line in built.left_out:
        terminal.warn(line)
    terminal.out.print(f"Built {', '.join(built.pipelines)} in {output}")
