"""The pipelines that the command line offers."""

# Each is a package with three modules: `commands`, which has a Typer `app`; `demo`, which has
# `demo(target, folder)`; and `workload`, which has `sample_inputs(config, rows, rng)`.
PIPELINES = ("ensembay.prosit", "ensembay.yolo")
