from ensembay.steps import Step, Tensors
from ensembay.yolo.boxes import detection_tensors, suppress, thresholds, to_original


class TritonPythonModel(Step):
    """Suppress overlapping candidates, and undo the letterbox."""

    def run(self, inputs: Tensors) -> Tensors:
        candidates, placements = inputs["candidates"], inputs["placement"]
        detections = [
            to_original(suppress(candidates[row], confidence, iou), placements[row])
            for row, (confidence, iou) in enumerate(thresholds(inputs, len(candidates)))
        ]
        return detection_tensors(detections)
