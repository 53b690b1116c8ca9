"""Make configs follow a converted network, whose sizes and class names are its checkpoint's."""

from collections import defaultdict
from typing import Any

import onnx

from ensembay.triton.config import Model, Repository, pipelines, with_needs
from ensembay.triton.onnx_rules import signature_of

METADATA = "metadata"


def follow_network(models: Repository, name: str, network: onnx.ModelProto) -> None:
    """Set the dims of a network's tensors, and of all that ensembles link them to.

    The graph's `metadata` becomes a parameter of each pipeline that runs the network, and of
    each step that shares a tensor with it and declares such a parameter.
    """
    config, signature, links = models[name].config, signature_of(network), _links(models)
    for tensors, graph in ((config.input, signature.inputs), (config.output, signature.outputs)):
        for tensor in tensors:
            dims = graph[tensor.name].shape[bool(config.max_batch_size) :]
            stale = [tensor]
            while stale:
                if (linked := stale.pop()).dims != dims:
                    linked.dims[:] = dims
                    stale += [
                        end for link in links if any(e is linked for e in link) for end in link
                    ]

    readers = [pipeline for pipeline in pipelines(models) if name in with_needs(models, [pipeline])]
    readers += [
        step
        for step, model in models.items()
        if METADATA in model.config.parameters
        and not model.is_ensemble
        and any(_is_in(link, models[name]) and _is_in(link, model) for link in links)
    ]
    for entry in network.metadata_props:
        for reader in readers if entry.key == METADATA else ():
            models[reader].config.parameters[METADATA].string_value = entry.value


def _is_in(link: list[Any], model: Model) -> bool:
    return any(end is own for end in link for own in (*model.config.input, *model.config.output))


def _links(models: Repository) -> list[list[Any]]:
    """For each tensor of each ensemble, every declaration of it."""
    links = defaultdict(list)
    for name, model in models.items():
        for tensor in (*model.config.input, *model.config.output) if model.is_ensemble else ():
            links[name, tensor.name].append(tensor)
        for step in model.config.ensemble_scheduling.step:
            inner = models[step.model_name].config
            for tensors, names in ((inner.input, step.input_map), (inner.output, step.output_map)):
                for tensor in tensors:
                    if tensor.name in names:
                        links[name, names[tensor.name]].append(tensor)
    return list(links.values())
