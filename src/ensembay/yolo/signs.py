"""Tell YOLOv5's output from that of other networks, by its shape and by one trial's values."""

import numpy as np

from ensembay.yolo.checkpoint import NOT_V5

_STRIDES = (2, 4, 8, 16, 32, 64, 128)
_USUAL_STRIDES = ((8, 16, 32), (8, 16, 32, 64))
_USUAL_ANCHORS = 3
_ROUNDING = 0.01


def expected_output(height: int, width: int) -> str:
    return f"[N, {_USUAL_ANCHORS * _cells(height, width, _USUAL_STRIDES[0])}, 5 + classes]"


def why_not_yolov5(output: np.ndarray, height: int, width: int) -> str | None:
    """`output` is the answer to one image of this size. None if it is YOLOv5's."""
    if output.ndim != 3 or len(output) != 1:
        return "it has no table of boxes for each image"
    rows = output[0]
    usual = [_cells(height, width, strides) for strides in _USUAL_STRIDES]
    is_usual = len(rows) in [_USUAL_ANCHORS * cells for cells in usual]
    if rows.shape[1] in usual and not is_usual:
        return NOT_V5
    if rows.shape[1] < 6:
        return "its rows are too short for a box, an objectness and a class"
    if not np.isfinite(rows).all():
        return "a trial inference gives NaN or infinity; did its training diverge?"
    if not (is_usual or _follows_a_grid(rows[:, :2], height, width)):
        return "its rows are not one for each anchor of each cell; is NMS part of it?"
    if rows[:, 4:].min() < -_ROUNDING or rows[:, 4:].max() > 1 + _ROUNDING:
        return "its columns after the box are not all probabilities; has it a pose or mask head?"
    if 0 < np.abs(rows[:, :2]).max() < 2:
        return "its boxes are not in pixels"
    return None


def _cells(height: int, width: int, strides: tuple[int, ...]) -> int:
    return sum((height // stride) * (width // stride) for stride in strides)


def _follows_a_grid(centres: np.ndarray, height: int, width: int) -> bool:
    """For a head with its own levels or anchors. YOLOv5 keeps a box's centre near its cell's."""
    for chosen in range(1, 1 << len(_STRIDES)):
        strides = tuple(stride for bit, stride in enumerate(_STRIDES) if chosen >> bit & 1)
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
