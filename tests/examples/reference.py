"""Run by a Python that has PyTorch: what the makers' own code answers.

    reference.py PHOTO...

It prints the cases of answers.json with fresh answers. The boxes in bus.jpg are upstream YOLOv5n's.
"""

import json
import math
import sys
from pathlib import Path

from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers import pipeline

photos = {Path(file).name: file for file in sys.argv[1:]}
cases = json.loads(Path(__file__).with_name("answers.json").read_bytes())
embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
for case in cases["texts"]:
    vector = embedder.encode(case["text"] * case.get("times", 1))
    case["every_16th"] = [round(value, 6) for value in vector[::16].tolist()]

classifier = pipeline("image-classification", "microsoft/resnet-18", device="cpu")
for case in cases["crops"]:
    x1, y1, x2, y2 = case["box"]
    box = math.floor(x1), math.floor(y1), math.ceil(x2), math.ceil(y2)
    (best,) = classifier(Image.open(photos[case["photo"]]).crop(box), top_k=1)
    case |= {"name": best["label"], "probability": round(best["score"], 5)}
print(json.dumps(cases, ensure_ascii=False))
