"""The SavedModel in bare TensorFlow. It runs in its own environment, and sees ready tensors.

Each line of input names an .npz file of them, and is answered with the rows a second.
"""

import sys
import time

import numpy as np
import tensorflow as tf

BATCH = 1000

model = tf.saved_model.load(sys.argv[1])
for line in sys.stdin:
    arrays = dict(np.load(line.strip()))
    rows = len(arrays["peptides_in"])
    batches = [
        {name: tf.constant(array[start : start + BATCH]) for name, array in arrays.items()}
        for start in range(0, rows, BATCH)
    ]
    began = time.perf_counter()
    for batch in batches:
        model.signatures["serving_default"](**batch)["out"].numpy()
    print(rows / (time.perf_counter() - began), flush=True)
