import numpy as np

from ensembay.errors import in_row
from ensembay.steps import Tensors
from ensembay.steps.lanes import TwoLaneStep
from ensembay.yolo.boxes import thresholds
from ensembay.yolo.decoding import are_large, decode
from ensembay.yolo.letterbox import letterbox


class TritonPythonModel(TwoLaneStep):
    """Decode each file, and scale it into a grey canvas of the network's size."""

    def is_slow(self, inputs: Tensors) -> bool:
        return are_large(inputs["image"][:, 0])  # small images pass these

    def run(self, inputs: Tensors) -> Tensors:
        files = inputs["image"][:, 0]  # [batch] of bytes
        pixels = np.empty((len(files), *self.config["output"][0]["dims"]), np.uint8)
        placements = []
        for row, file in enumerate(files):
            with in_row(row):
                placements.append(letterbox(decode(file), pixels[row]))
        confidences = np.array(thresholds(inputs, len(files)))[:, :1]  # given, or the default
        return {"pixels": pixels, "placement": np.stack(placements), "threshold": confidences}
