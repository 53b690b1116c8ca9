"""A benchmark's measurements as a table, as JSON and as a picture."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.table import Table

from ensembay.bench.load import Measurement
from ensembay.files import save_picture, whole_file


def tables(model: str, measurements: Sequence[Measurement]) -> tuple[Table, Table]:
    """Every measurement, and the steps of the quickest one."""
    rates = _table(model, "Batch size", "Concurrency", "Rows/s", "p50 ms", "p95 ms", "p99 ms")
    for m in measurements:
        latencies = (f"{ms:,.1f}" for ms in (m.p50_ms, m.p95_ms, m.p99_ms))
        rates.add_row(
            str(m.batch_size), str(m.concurrency), f"{m.rows_per_second:,.1f}", *latencies
        )

    best = max(measurements, key=lambda m: m.rows_per_second)
    title = f"Steps at batch size {best.batch_size} and concurrency {best.concurrency}"
    steps = _table(title, "Step", "Share", "Queue ms", "Mean batch")
    steps.columns[0].justify = "left"
    for name, cost in best.steps.items():
        steps.add_row(name, f"{cost.share:.1%}", f"{cost.queue_ms:,.1f}", f"{cost.mean_batch:,.1f}")
    return rates, steps


def write_json(path: Path, model: str, measurements: Sequence[Measurement]) -> None:
    record = {"model": model, "measurements": list(map(asdict, measurements))}
    with whole_file(path) as partial:
        partial.write_text(json.dumps(record, indent=2) + "\n", "utf-8")


def draw(path: Path, model: str, measurements: Sequence[Measurement]) -> None:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(10, 4), layout="constrained")
    rate, latency = figure.subplots(1, 2, sharex=True)
    for size in dict.fromkeys(m.batch_size for m in measurements):
        line = [m for m in measurements if m.batch_size == size]
        clients = [m.concurrency for m in line]
        rate.plot(clients, [m.rows_per_second for m in line], "o-", label=f"batch size {size}")
        latency.plot(clients, [m.p50_ms for m in line], "o-")
        latency.fill_between(clients, [m.p50_ms for m in line], [m.p99_ms for m in line], alpha=0.2)
    rate.set(xlabel="Concurrency", ylabel="Rows a second", xscale="log", ylim=(0, None))
    rate.set_xticks(clients, list(map(str, clients)))
    rate.minorticks_off()
    rate.legend(frameon=False)
    latency.set(xlabel="Concurrency", ylabel="Latency in ms: p50, shaded to p99", ylim=(0, None))
    figure.suptitle(model, parse_math=False)
    save_picture(figure, path)


def _table(title: str, *headers: str) -> Table:
    table = Table(title=title, box=box.SIMPLE_HEAD)
    for header in headers:
        table.add_column(header, justify="right", overflow="fold")
    return table
