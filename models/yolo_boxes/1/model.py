from ensembay.steps import Step, Tensors
from ensembay.yolo.boxes import detection_tensors, suppress, thresholds, to_original
from ensembay.yolo.facts import Facts, Head


class TritonPythonModel(Step):
    """Suppress overlapping candidates, and undo the letterbox."""

    def load(self) -> None:
        self.network = Facts.parse(self.parameter("metadata"))

    def run(self, inputs: Tensors) -> Tensors:
        candidates, placements = inputs["candidates"], inputs["placement"]
        has_chosen = self.network.head == Head.END_TO_END  # its rows are detections already
        detections = []
        for row, (confidence, iou) in enumerate(thresholds(inputs, len(candidates))):
            kept = suppress(candidates[row], confidence, None if has_chosen else iou)
            detections.append(to_original(kept, self.network.placement(placements[row])))
        return detection_tensors(detections)
