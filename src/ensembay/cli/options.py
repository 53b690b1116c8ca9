"""Command-line options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ensembay.build.options import BuildOptions, Device, Precision

Command = Callable[..., None]

_models_option = functools.partial(typer.Option, rich_help_panel="Models and weights")
_speed_option = functools.partial(
    typer.Option, rich_help_panel="Device and speed", show_default="fit the machine"
)

Source = Annotated[
    Path | None,
    typer.Argument(help="A folder of model folders.", show_default="ensembay's own models"),
]
Models = Annotated[
    list[str] | None,
    _models_option(
        "--models",
        metavar="NAME...",
        help="Only these models and what they need. One that cannot be had is then an error.",
    ),
]
Url = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:GRPC_PORT", help="A running server.", show_default="start a private one"
    ),
]

_FIELDS = {field.name for field in dataclasses.fields(BuildOptions)}

# An option that is no field of BuildOptions goes into its `settings`, for a converter to read.
_BUILD_OPTIONS = {
    "weights": Annotated[
        Path | None,
        _models_option(
            envvar="ENSEMBAY_WEIGHTS",
            exists=True,
            file_okay=False,
            help="A folder that is searched for weights before any download.",
        ),
    ],
    "yolo": Annotated[
        str | None,
        _models_option(
            envvar="ENSEMBAY_YOLO",
            help="A YOLOv5 release such as yolov5m, or the path of a .pt or .onnx file.",
            show_default="yolov5s",
        ),
    ],
    "image_size": Annotated[
        int | None,
        _models_option(min=32, max=2560, help="The side of YOLO's input.", show_default="640"),
    ],
    "constants": Annotated[
        list[str] | None,
        _models_option("--set", metavar="MODEL.NAME=VALUE", help="Change an ensemble's constant."),
    ],
    "device": Annotated[
        Device | None,
        _speed_option(envvar="ENSEMBAY_DEVICE", help="Where networks run.", show_default="cpu"),
    ],
    "precision": Annotated[
        Precision | None,
        _speed_option(help="fp16 is quicker on a GPU, and less exact.", show_default="fp32"),
    ],
    "instances": Annotated[int | None, _speed_option(min=1, help="Copies of each network.")],
    "threads": Annotated[int | None, _speed_option(min=1, help="CPU threads of each copy.")],
    "batch_size": Annotated[
        int | None, _speed_option(min=1, help="Rows up to which requests are joined.")
    ],
    "queue_delay": Annotated[
        int | None, _speed_option(min=0, help="Microseconds that a request waits for others.")
    ],
    "max_queue": Annotated[
        int | None,
        _speed_option(
            min=0,
            help="Requests that may wait for a network; 0 is any.",
            show_default="as declared",
        ),
    ],
}


def was_given(context: typer.Context, name: str) -> bool:
    """Whether this parameter was typed, and is not a default or an environment variable."""
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def with_build_options(*names: str) -> Callable[[Command], Command]:
    """Give a command these build options, or all. They arrive as its argument `settings`."""
    names = names or tuple(_BUILD_OPTIONS)

    def decorate(command: Command) -> Command:
        parameters = inspect.signature(command).parameters

        @functools.wraps(command)
        def wrapper(context: typer.Context, **values: Any) -> None:
            chosen = {name: value for name in names if (value := values.pop(name)) is not None}
            if values.get("source"):
                chosen["source"] = values["source"]
            given = frozenset(name for name in chosen if was_given(context, name))
            chosen["settings"] = {n: chosen.pop(n) for n in chosen.keys() - _FIELDS}
            wanted = {"context": context} if "context" in parameters else {}
            command(settings=BuildOptions(**chosen, given=given), **values, **wanted)

        keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        own = [p for p in parameters.values() if p.name not in ("settings", "context")]
        own.append(keyword("context", annotation=typer.Context))
        added = [keyword(name, default=None, annotation=_BUILD_OPTIONS[name]) for name in names]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return wrapper

    return decorate
