"""Tell the kind of a network's head from its metadata, its operators and one trial's values."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ensembay.errors import BuildError
from ensembay.yolo.facts import Head

_STRIDES = (2, 4, 8, 16, 32, 64, 128)
_USUAL_STRIDES = ((8, 16, 32), (8, 16, 32, 64))
_USUAL_ANCHORS = 3
_ROUNDING = 0.01
_NO_PROBABILITIES = "not all values after the box are probabilities, as with a pose or mask head"
_TASKS = {
    "segment": "a segmentation",
    "semantic": "a segmentation",
    "pose": "a pose",
    "obb": "an oriented-box (OBB)",
    "classify": "a classification",
}


class Layout(NamedTuple):
    head: Head
    is_turned: bool = False  # a YOLOv8 head with a row, not a column, for each cell


@dataclass(frozen=True)
class Trial:
    output: np.ndarray  # for one image of noise, with its batch
    height: int
    width: int
    classes: int | None  # how many the metadata names
    selects: bool  # whether the graph holds an operator that picks the best rows


def refuse_other_tasks(metadata: Mapping[str, str], ranks: list[int], operators: Set[str]) -> None:
    """By what the export says, or else by its outputs' ranks and its operators."""
    task = metadata.get("task", "detect")
    if task == "detect" and 4 in ranks:
        reason = "it has a mask or feature output, as a segmentation export does"
    elif task != "detect":
        reason = f"it is {_TASKS.get(task, f'a {task!r}')} export"
    elif metadata.get("head", "").startswith("RTDETR") or "GridSample" in operators:
        reason = "it is a DETR, which wants its images stretched"
    elif "task" not in metadata and {"Sin", "Cos"} <= operators:
        reason = "it turns its boxes, as an oriented-box (OBB) export does"
    else:
        return
    raise BuildError(reason, fix="only YOLO's detection of upright boxes is served")


def layout_of(trial: Trial, said: Head | None = None, expects_v5: bool = False) -> Layout:
    """The one layout that fits. The user may have `said` which it is, where signs are lacking."""
    if trial.output.ndim != 3 or len(trial.output) != 1:
        is_flat = trial.output.ndim == 2 and len(trial.output) == 1
        other = ", but a row of scores, as a classification export has" * is_flat
        raise _refusal(trial, f"it has no table of boxes for each image{other}")
    if not np.isfinite(trial.output).all():
        raise BuildError("a trial inference gives NaN or infinity; did its training diverge?")

    readings = list(_readings(trial))
    possible = [layout for layout, _, flaw in readings if not flaw]
    likely = [layout for layout, is_likely, flaw in readings if is_likely and not flaw]
    if said and (chosen := [layout for layout in likely or possible if layout.head == said]):
        return chosen[0]
    if said and likely:
        raise _refusal(trial, f"that is a {likely[0].head.value} head, not --head {said.value}")
    if len(likely) == 1 or (expects_v5 and Layout(Head.V5) in likely):
        return likely[0]
    if likely:
        heads = " or ".join(dict.fromkeys(f"--head {layout.head.value}" for layout in likely))
        raise _refusal(trial, "that is ambiguous", f"say which it is with {heads}")
    flaws = [
        flaw
        for layout, is_likely, flaw in readings
        if flaw and (layout.head == said if said else is_likely)
    ]
    if flaws:
        raise _refusal(trial, min(flaws, key=lambda flaw: flaw == _NO_PROBABILITIES))
    fix = "if it is one of YOLO's all the same, say which with --head" * bool(possible)
    raise _refusal(trial, "its rows are neither a grid's cells nor finished detections", fix)


def _readings(trial: Trial) -> Iterator[tuple[Layout, bool, str | None]]:
    """Each layout, whether the shape speaks for it, and what rules it out."""
    table, (height, width) = trial.output[0], (trial.height, trial.width)
    usual = [_cells(height, width, strides) for strides in _USUAL_STRIDES]
    has_anchors = len(table) in [_USUAL_ANCHORS * cells for cells in usual]
    is_grid = table.shape[1] >= 5 and _follows_a_grid(table[:, :2], height, width)
    yield (
        Layout(Head.V5),
        has_anchors or (is_grid and not trial.selects),
        _raw_flaw(table, 5, trial),
    )

    cells = {_cells(height, width, strides) for strides in _stride_choices()}
    yield Layout(Head.V8), table.shape[1] in cells, _raw_flaw(table.T, 4, trial)
    is_turned = len(table) in cells and not has_anchors and not trial.selects
    yield Layout(Head.V8, is_turned=True), is_turned, _raw_flaw(table, 4, trial)
    yield Layout(Head.END_TO_END), trial.selects, _finished_flaw(table, trial.classes)


def _raw_flaw(rows: np.ndarray, before_classes: int, trial: Trial) -> str | None:
    classes = rows.shape[1] - before_classes
    if classes < 1 or not len(rows):
        return "its rows are too short for a box and a class"
    if not _are_probabilities(rows[:, 4:]):
        return _NO_PROBABILITIES
    if trial.classes not in (None, classes):
        return f"it would have {classes} classes, but has {trial.classes} names"
    if 0 < np.abs(rows[:, :2]).max() < 2:
        return "its boxes are not in pixels"
    # Over a whole grid, the boxes' centres average to the image's.
    middle, first, second = np.array([trial.width, trial.height]) / 2, rows[:, :2], rows[:, 2:4]
    as_centres, as_corners = (abs(x.mean(0) - middle).sum() for x in (first, (first + second) / 2))
    if (second >= first).all() and as_corners < as_centres / 2:
        return "its boxes are corners, not a centre and a size"
    return None


def _finished_flaw(rows: np.ndarray, classes: int | None) -> str | None:
    if rows.shape[1] != 6:
        return "its rows are not x1, y1, x2, y2, score and class, as with a pose or mask head"
    found = rows[rows[:, 4] > 0]
    numbers = found[:, 5]
    if not _are_probabilities(found[:, 4]) or (numbers != numbers.round().clip(0)).any():
        return "its last columns are not a score and a class"
    if classes and (numbers >= classes).any():
        return f"it finds class {numbers.max():.0f}, but has {classes} names"
    if len(found) and np.abs(found[:, :4]).max() < 2:
        return "its boxes are not in pixels"
    if len(found) and (found[:, 2:4] < found[:, :2]).any(axis=1).mean() > 0.25:
        return "its boxes are not corners"
    return None


def _are_probabilities(values: np.ndarray) -> bool:
    return bool(((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all())


def _refusal(trial: Trial, reason: str, fix: str = "") -> BuildError:
    cells = _cells(trial.height, trial.width, _USUAL_STRIDES[0])
    found = ", ".join(["N", *map(str, trial.output.shape[1:])])
    return BuildError(
        f"its output is [{found}] (for {trial.width} x {trial.height} pixels YOLOv5's is "
        f"[N, {_USUAL_ANCHORS * cells}, 5 + classes], YOLOv8's [N, 4 + classes, {cells}] and an "
        f"end-to-end one [N, 300, 6]): {reason}",
        fix=fix,
    )


def _cells(height: int, width: int, strides: tuple[int, ...]) -> int:
    return sum((height // stride) * (width // stride) for stride in strides)


def _stride_choices() -> Iterator[tuple[int, ...]]:
    for chosen in range(1, 1 << len(_STRIDES)):
        yield tuple(stride for bit, stride in enumerate(_STRIDES) if chosen >> bit & 1)


def _follows_a_grid(centres: np.ndarray, height: int, width: int) -> bool:
    """For a head with its own levels or anchors. YOLOv5 keeps a box's centre near its cell's."""
    for strides in _stride_choices():
        cells = _cells(height, width, strides)
        if not cells or not len(centres) or len(centres) % cells:
            continue
        for order in (strides, strides[::-1]):
            levels = [_level(height, width, stride, len(centres) // cells) for stride in order]
            grid = np.concatenate(levels)
            if (np.abs(centres / grid[:, 2:] - grid[:, :2] - 0.5) <= 1 + _ROUNDING).all():
                return True
    return False


def _level(height: int, width: int, stride: int, anchors: int) -> np.ndarray:
    """Each row's column, line and stride."""
    _, y, x = np.indices((anchors, height // stride, width // stride)).reshape(3, -1)
    return np.column_stack([x, y, np.full(len(x), stride)])
