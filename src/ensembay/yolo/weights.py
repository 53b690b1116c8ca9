"""The converter that the YOLO networks' `weights.toml` files name."""

import ast
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ensembay.build.options import BuildOptions, Device
from ensembay.build.weights import Session, Spec, fetch
from ensembay.errors import BuildError, InputError
from ensembay.triton.onnx_rules import signature_of
from ensembay.yolo import coco, head, wrappers
from ensembay.yolo.checkpoint import read_checkpoint
from ensembay.yolo.exports import DEFAULT_SIZE, read_export
from ensembay.yolo.network import IMAGES, OUTPUT, write_network

SETTINGS = ("yolo", "image_size")


def locate(spec: Spec, options: BuildOptions) -> Path:
    name = (
        options.settings.get("yolo")
        or os.environ.get("ENSEMBAY_YOLO")
        or _default_release(spec, options)
    )
    if (own := Path(name).expanduser()).suffix.lower() in (".pt", ".onnx") and own.is_file():
        return own
    release = name.lower().removesuffix(".pt")
    release = release if len(release) > 1 else f"yolov5{release}"
    if release not in spec["checksums"]:
        releases = ", ".join(spec["checksums"])
        raise InputError(f"--yolo {name} is neither a .pt or .onnx file nor one of {releases}")
    file = f"{release}.pt"
    checksum = spec["checksums"][release]
    return fetch(Path(file), spec["url"] + file, checksum, spec["licence"], options)


def convert(path: Path, spec: Spec, options: BuildOptions) -> onnx.ModelProto:
    is_export, is_compact = path.suffix.lower() == ".onnx", spec.get("compact", False)
    if is_export:
        network = read_export(path, options.settings.get("image_size"))
        names = _literal({entry.key: entry.value for entry in network.metadata_props}.get("names"))
    else:
        checkpoint = read_checkpoint(path)
        network = write_network(checkpoint, options.settings.get("image_size") or DEFAULT_SIZE)
        names = getattr(checkpoint, "names", None)

    signature = signature_of(network)
    # The keys and the Python literal are what Ultralytics' client reads.
    metadata = {
        "task": "detect",
        "stride": 32,
        "batch": 1,
        "imgsz": signature.inputs[IMAGES].shape[2:],
        "names": _class_names(names, signature.outputs[OUTPUT].shape[2] - 5),
    }
    if is_compact and not is_export:
        scores = head.best_class_if_likely if options.device == Device.CPU else head.best_class
        network = write_network(
            checkpoint, options.settings.get("image_size") or DEFAULT_SIZE, scores
        )
    onnx.helper.set_model_props(network, {"metadata": repr(metadata)})
    if is_compact:
        return wrappers.compact_form(network, has_best_class=not is_export)
    return wrappers.raw_form(network)


def verify(session: Session, spec: Spec, exact: bool) -> None:
    """A trial inference: the answers are finite, and an image's do not depend on its batch."""
    (name, (_, shape)), *others = session.signature.inputs.items()
    pixels = np.random.default_rng(0).integers(0, 256, [2, *shape[1:]], np.uint8)
    images = pixels if spec.get("compact") else pixels / np.float32(255)
    feed = {name: images} | {other: np.zeros((2, 1), np.float32) for other, _ in others}
    together, alone = session(feed), session({key: rows[1:] for key, rows in feed.items()})
    if not np.isfinite(together).all():
        raise BuildError("a trial inference gives NaN or infinity; did its training diverge?")
    if len(together) != 2 or not np.allclose(together[1:, :, :5], alone[:, :, :5], 1e-2, 1e-2):
        raise BuildError("it cannot run a batch", fix="export it with a dynamic batch")


def _default_release(spec: Spec, options: BuildOptions) -> str:
    folder = options.weights
    here = [name for name in spec["defaults"] if folder and (folder / f"{name}.pt").is_file()]
    return (here or spec["defaults"])[0]


def _literal(text: str | None) -> Any:
    try:
        return ast.literal_eval(text) if text else None
    except (ValueError, SyntaxError) as error:
        raise BuildError(f"its `names` metadata is not a Python literal: {text!r:.80}") from error


def _class_names(names: Any, count: int) -> dict[int, str]:
    if not names:  # exports before release 6.2 hold none
        names = coco.NAMES if count == len(coco.NAMES) else [f"class{n}" for n in range(count)]
    if isinstance(names, dict):
        names = [names.get(number, names.get(str(number))) for number in range(len(names))]
    if not isinstance(names, list | tuple) or len(names) != count or None in names:
        raise BuildError(f"its output has {count} classes, but its names are {names!r:.80}")
    return dict(enumerate(map(str, names)))
