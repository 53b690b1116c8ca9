# /// script
# dependencies = ["onnxscript", "torch>=2.9", "transformers"]
# ///
"""Write ResNet-18 as an ONNX file, and its classes' names. Only this script needs PyTorch."""

import json
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification

HERE = Path(__file__).parent
MODEL, REVISION = "microsoft/resnet-18", "65a5785d9156231087c481e0c7dd33a5ff6f7e3e"


class Classifier(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = AutoModelForImageClassification.from_pretrained(MODEL, revision=REVISION)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.network(pixels).logits.softmax(dim=1)


classifier = Classifier().eval()
(HERE / "resnet18/1").mkdir(exist_ok=True)
torch.onnx.export(
    classifier,
    (torch.zeros(2, 3, 224, 224),),  # a batch of 1 would be taken for a fixed size
    HERE / "resnet18/1/model.onnx",
    output_names=["probabilities"],
    dynamic_shapes={"pixels": {0: "batch"}},  # which Triton needs to join requests
    opset_version=18,  # every image that ensembay supports reads it
    external_data=False,
)
(HERE / "classify_crops/1/names.json").write_text(json.dumps(classifier.network.config.id2label))
