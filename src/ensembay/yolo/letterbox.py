"""Fit an image into the network's input without distorting it, with YOLOv5's own arithmetic."""

import cv2
import numpy as np

_GREY = 114


def letterbox(image: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    """Scale `image` [h, w, 3] into the middle of `canvas` [H, W, 3].

    Returns its placement, which `boxes.to_original` undoes: scale, left, top, w, h.
    """
    (height, width), (rows, columns) = image.shape[:2], canvas.shape[:2]
    scale = min(rows / height, columns / width)
    new_width, new_height = max(round(width * scale), 1), max(round(height * scale), 1)
    if (new_width, new_height) != (width, height):
        # Pillow's resize would move boxes by up to 6 pixels from what YOLOv5 itself finds.
        image = cv2.resize(image, (new_width, new_height), interpolation=cv2.INTER_LINEAR)
    left, top = (columns - new_width) // 2, (rows - new_height) // 2
    canvas[:] = _GREY
    canvas[top : top + new_height, left : left + new_width] = image
    # YOLOv5 maps boxes back with the padding before it is rounded.
    padding = (columns - width * scale) / 2, (rows - height * scale) / 2
    return np.array([scale, *padding, width, height], np.float32)
