"""Rank texts by how close they are in meaning to a question."""

import argparse

import numpy as np

import ensembay

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("question")
parser.add_argument("texts", nargs="+", help="up to 63: a request holds 64 rows")
parser.add_argument("--url", default="127.0.0.1:8001", metavar="HOST:GRPC_PORT")
arguments = parser.parse_args()

rows = np.array([[text] for text in [arguments.question, *arguments.texts]], object)
with ensembay.Connection(arguments.url) as server:
    question, *others = server.infer("embed", {"text": rows})["embedding"]

for similarity, text in sorted(zip(others @ question, arguments.texts, strict=True), reverse=True):
    print(f"{similarity:5.2f}  {text}")
