"""Constants in an ensemble: entries under `parameters` that a step's `input_map` names.

Triton has none, so each step that reads some gets a small model in front of it that supplies them.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from tritonclient.grpc.model_config_pb2 import DataType, ModelConfig

from ensembay.base.words import suggestion
from ensembay.errors import BuildError, InputError
from ensembay.triton.config import Repository, numpy_type, parameter
from ensembay.triton.constant_values import parse_constant


class Use(NamedTuple):
    step: int
    input: str  # of the step's model
    constant: str


def uses(config: ModelConfig) -> Iterator[Use]:
    steps = config.ensemble_scheduling.step
    tensors = {t.name for t in config.input} | {n for s in steps for n in s.output_map.values()}
    for index, step in enumerate(steps):
        for name, source in sorted(step.input_map.items()):
            if source in config.parameters and source not in tensors:
                yield Use(index, name, source)


def value_of(ensemble: ModelConfig, consumer: ModelConfig, use: Use) -> tuple[np.ndarray, bool]:
    """The constant's array, and whether each row of a batch gets one. Raises InputError."""
    tensor = next((t for t in consumer.input if t.name == use.input), None)
    if tensor is None or not tensor.dims or tensor.data_type in (0, DataType.TYPE_BF16):
        raise InputError("its config must give that input's dims, and a data_type other than BF16")
    # In an ensemble that batches, a model that does not gets the batch as a leading -1.
    has_batch_dim = bool(ensemble.max_batch_size and not consumer.max_batch_size)
    has_batch_dim &= tensor.dims[0] == -1
    text, dims = parameter(ensemble, use.constant), tensor.dims[has_batch_dim:]
    array = parse_constant(text, numpy_type(tensor.data_type), dims)
    return array, has_batch_dim or bool(consumer.max_batch_size)


def override(models: Repository, assignments: Sequence[str]) -> None:
    """Apply each MODEL.NAME=VALUE. Both names may hold dots."""
    known = {
        f"{name}.{use.constant}": (model, use.constant)
        for name, model in models.items()
        for use in uses(model.config)
    }
    for assignment in assignments:
        target, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment} must be written as MODEL.NAME=VALUE")
        if target not in known:
            raise InputError(f"--set: there is no constant {target!r}; {suggestion(target, known)}")
        model, constant = known[target]
        model.config.parameters[constant].string_value = value


def supplier_name(ensemble: str, step: int) -> str:
    return f"{ensemble}_constants_{step}"


def anchor(
    ensemble: ModelConfig, consumer: ModelConfig, step: Any, wanted: list[Use]
) -> tuple[ModelConfig, Any, str]:
    """The tensor that tells the batch size: who declares it, how, and its name in the ensemble.

    The smallest of the step's other inputs is best, as an earlier step may have changed the batch.
    """
    others = step.input_map.keys() - {use.input for use in wanted}
    own = [(consumer, t, step.input_map[t.name]) for t in consumer.input if t.name in others]
    for choices in (own, [(ensemble, tensor, tensor.name) for tensor in ensemble.input]):
        if required := [choice for choice in choices if choice[1].dims and not choice[1].optional]:
            return min(required, key=lambda c: math.prod(d if d > 0 else 1000 for d in c[1].dims))
    raise BuildError(f"{ensemble.name} needs one input that is not optional, to have constants")
