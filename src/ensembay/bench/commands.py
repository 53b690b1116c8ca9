"""The `bench` command."""

import itertools
import re
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from ensembay import options, terminal
from ensembay.bench import report
from ensembay.bench.inputs import sampler
from ensembay.bench.load import measure
from ensembay.client import Connection
from ensembay.errors import InputError
from ensembay.files import require_picture, require_writable
from ensembay.pipelines import PIPELINES
from ensembay.repository.options import BuildOptions
from ensembay.target import Target

app = typer.Typer()

_WORKLOADS = [import_module(f"{package}.workload").sample_inputs for package in PIPELINES]
_MAX_CONCURRENCY = 1024  # each client is a thread
_DEFAULT_MODEL = "starter_intensity"  # needs no download


@app.command()
@options.with_build_options(
    *("weights", "yolo", "image_size", "device", "precision"),
    *("instances", "threads", "queue_delay", "max_queue"),
)
def bench(
    settings: BuildOptions,
    source: options.Source = None,
    model: Annotated[str, typer.Option(help="Any model or ensemble.")] = _DEFAULT_MODEL,
    concurrency: Annotated[str, typer.Option(help="Requests in flight.")] = "1,4,16",
    batch_size: Annotated[
        str | None, typer.Option(help="Rows in a request.", show_default="1 and the model's best")
    ] = None,
    input: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="One row of an input: a value, a JSON list, or @FILE (.npy, or a string's bytes).",
            show_default="the model's health_probe",
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.1, help="For each measurement.")] = 3,
    json: Annotated[Path | None, typer.Option(help="Save the measurements.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Save a picture of them.")] = None,
    url: options.Url = None,
) -> None:
    """Measure a model's throughput and latency, and each step's share of the work."""
    clients = _counts("--concurrency", concurrency, _MAX_CONCURRENCY)
    if json:
        require_writable(json)
    if plot:
        require_picture(plot)
    with (
        Target(url, settings).serving([model]) as address,
        Connection(address) as server,
        terminal.progress_bar() as bar,
    ):
        limit = max(server.config(model).max_batch_size, 1)
        sizes = _counts("--batch-size", batch_size or f"1,{server.pace(model)[0]}", limit)
        sample = sampler(server.config(model), input or (), _WORKLOADS)
        grid = bar.track(list(itertools.product(sizes, clients)), description="measurements")
        measurements = [measure(server, model, sample, *point, seconds) for point in grid]
    terminal.out.print(*report.tables(model, measurements))
    for path, save in ((json, report.write_json), (plot, report.draw)):
        if path:
            save(path, model, measurements)
            terminal.out.print(f"Saved {path}")


def _counts(option: str, text: str, limit: int) -> list[int]:
    words = re.split(r"[,; ]+", text.strip(",; "))
    if not all(word.isdecimal() and 1 <= int(word) <= limit for word in words):
        raise InputError(f"{option} {text} must list whole numbers from 1 to {limit}, as in 1,4")
    return sorted(set(map(int, words)))
