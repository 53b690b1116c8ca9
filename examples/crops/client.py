"""Name the objects in a photo."""

import argparse
from pathlib import Path

import numpy as np

import ensembay

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("photo", type=Path)
parser.add_argument("--url", default="127.0.0.1:8001", metavar="HOST:GRPC_PORT")
arguments = parser.parse_args()

image = np.array([[arguments.photo.read_bytes()]], object)
with ensembay.Connection(arguments.url) as server:
    found = {name: rows[0] for name, rows in server.infer("name_objects", {"image": image}).items()}

for box, name, chance in zip(found["boxes"], found["names"], found["probabilities"], strict=True):
    print(f"{chance:.2f}  {name.decode()}  at {box.round().astype(int).tolist()}")
