"""The mistakes in how an ensemble wires its steps together."""

import graphlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tritonclient.grpc.model_config_pb2 import DataType

from ensembay.errors import InputError
from ensembay.repository import constants
from ensembay.repository.config import Model, suggestion
from ensembay.repository.mistake import FieldPath, Mistake

# A model whose config does not parse is there, but nothing is known of it.
Models = Mapping[str, Model | None]


class _End(NamedTuple):
    """One place that makes or reads a tensor of the ensemble."""

    tensor: str
    field: FieldPath
    label: str
    step: int | None = None
    declared: Any = None  # its entry under `input` or `output`, if known
    batches: bool = False


def ensemble_mistakes(ensemble: Model, models: Models) -> Iterator[Mistake]:
    config = ensemble.config
    makers, readers = _own_ends(ensemble, "input"), _own_ends(ensemble, "output")
    for index, step in enumerate(config.ensemble_scheduling.step):
        yield from _step_mistakes(ensemble, index, models)
        makers += _step_ends(step, index, "output", models.get(step.model_name))
        readers += _step_ends(step, index, "input", models.get(step.model_name))

    made: dict[str, _End] = {}
    for end in makers:
        if (first := made.setdefault(end.tensor, end)) is not end:
            message = f"tensor {end.tensor!r} is made twice: by {first.label} and by {end.label}"
            yield Mistake(end.field, message, "give one of them another name")

    constant_names = {use.constant for use in constants.uses(config)}
    unmade = [end for end in readers if end.tensor not in made.keys() | constant_names]
    for end in unmade:
        message = f"{end.label} reads tensor {end.tensor!r}, which nothing makes"
        yield Mistake(end.field, message, suggestion(end.tensor, [*made, *config.parameters]))
    for end in readers:
        if end.tensor in made:
            yield from _link_mistakes(made[end.tensor], end)
    # A misspelt name also leaves its tensor unread, which is the same mistake.
    for name in made.keys() - {end.tensor for end in readers} if not unmade else ():
        message = f"tensor {name!r}, from {made[name].label}, is never read"
        yield Mistake(made[name].field, message, "map it to a step or an output, or remove it")

    yield from _cycle_mistakes(config.ensemble_scheduling.step, made)
    yield from _constant_mistakes(ensemble, models)


def _own_ends(ensemble: Model, side: str) -> list[_End]:
    batches = ensemble.config.max_batch_size > 0
    return [
        _End(t.name, (side, index), f"the ensemble's {side} {t.name!r}", None, t, batches)
        for index, t in enumerate(getattr(ensemble.config, side))
    ]


def _step_ends(step: Any, index: int, side: str, model: Model | None) -> list[_End]:
    declared = {tensor.name: tensor for tensor in getattr(model.config, side)} if model else {}
    return [
        _End(
            tensor,
            _field(index, f"{side}_map", name),
            f"{side} {name!r} of {_label(step, index)}",
            index,
            declared.get(name),
            bool(model and model.config.max_batch_size),
        )
        for name, tensor in sorted(getattr(step, f"{side}_map").items())
    ]


def _step_mistakes(ensemble: Model, index: int, models: Models) -> Iterator[Mistake]:
    step = ensemble.config.ensemble_scheduling.step[index]
    label = _label(step, index)
    if step.model_name not in models:
        message = f"{label} names a model that is not in the repository"
        yield Mistake(_field(index, "model_name"), message, suggestion(step.model_name, models))
    if (model := models.get(step.model_name)) is None:
        return

    if (versions := model.served_versions) and step.model_version not in (-1, *versions):
        message = f"{label} asks for version {step.model_version}, but Triton loads only {versions}"
        fix = f"write model_version: {versions[-1]}, or -1 for the latest"
        yield Mistake(_field(index, "model_version"), message, fix)
    ours, theirs = ensemble.config.max_batch_size, model.config.max_batch_size
    if 0 < theirs < ours:
        message = f"{label} has max_batch_size {theirs}, below the ensemble's {ours}"
        yield Mistake(_field(index, "model_name"), message, "raise the one, or lower the other")

    for side in ("input", "output"):
        mapped, tensors = getattr(step, f"{side}_map"), getattr(model.config, side)
        names = [tensor.name for tensor in tensors]
        unknown = sorted(mapped.keys() - set(names)) if names and not model.adds_tensors else []
        for name in unknown:
            message = f"{label} has no {side} {name!r}"
            yield Mistake(_field(index, f"{side}_map", name), message, suggestion(name, names))
        if side == "output" and not mapped:
            yield Mistake(_field(index), f"{label} maps no output", "add an output_map")
        for tensor in tensors if side == "input" and not unknown else ():
            if tensor.name not in mapped and not tensor.optional:
                message = f"{label} does not get its input {tensor.name!r}"
                fix = "add an input_map; a fixed value can be a constant under `parameters`"
                yield Mistake(_field(index), message, fix)


def _link_mistakes(maker: _End, reader: _End) -> Iterator[Mistake]:
    if maker.declared is None or reader.declared is None:
        return
    types = [DataType.Name(end.declared.data_type) for end in (maker, reader)]
    if types[0] != types[1] and "TYPE_INVALID" not in types:
        message = f"{maker.label} is {types[0]}, but {reader.label} is {types[1]}"
        yield Mistake(reader.field, message, "give both the same data_type")

    # Triton accepts a link whose dims agree either with the batch or without it.
    dims = [list(end.declared.dims) for end in (maker, reader)]
    full = [[-1] * end.batches + list(end.declared.dims) for end in (maker, reader)]
    if not all(dims) or _agree(*dims) or _agree(*full):
        return
    message = f"{maker.label} has dims {dims[0]}, but {reader.label} has dims {dims[1]}"
    for end, own, other in zip((maker, reader), dims, dims[::-1], strict=True):
        if end.batches and own[0] in (1, -1) and _agree(own[1:], other):
            fix = f"max_batch_size adds that dimension: write dims: {own[1:]} for {end.label}"
            field = end.field if end.step is None else reader.field
            yield Mistake(field, f"the batch dimension is written twice: {message}", fix)
            return
    yield Mistake(reader.field, message, "give both the same dims, with -1 for any size")


def _agree(first: list[int], second: list[int]) -> bool:
    return len(first) == len(second) and all(
        a == b or -1 in (a, b) for a, b in zip(first, second, strict=True)
    )


def _cycle_mistakes(steps: Sequence[Any], made: dict[str, _End]) -> Iterator[Mistake]:
    waits_for = {
        index: [made[name].step for name in step.input_map.values() if name in made]
        for index, step in enumerate(steps)
    }
    try:
        graphlib.TopologicalSorter(waits_for).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        message = "the steps form a cycle: " + " -> ".join(_label(steps[i], i) for i in cycle)
        yield Mistake(_field(cycle[0]), message, "break it; a loop needs a BLS step")


def _constant_mistakes(ensemble: Model, models: Models) -> Iterator[Mistake]:
    for use in constants.uses(ensemble.config):
        step = ensemble.config.ensemble_scheduling.step[use.step]
        try:
            if consumer := models.get(step.model_name):
                constants.value_of(ensemble.config, consumer.config, use)
        except InputError as error:
            place = f"input {use.input!r} of {_label(step, use.step)}"
            message = f"constant {use.constant!r} does not fit {place}: {error}"
            yield Mistake(("parameters", use.constant), message, "change the value or the input")


def _field(step: int, *rest: str) -> FieldPath:
    return ("ensemble_scheduling", "step", step, *rest)


def _label(step: Any, index: int) -> str:
    return f"step {index + 1} ({step.model_name})"
