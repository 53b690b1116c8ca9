"""Ask `greet` without pause over several connections, and print a line for each answer.

    steady_client.py URL

It stops when its input is closed. A request that is lost, or answered wrongly, makes it fail.
"""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import ensembay

numbers, stop = itertools.count(), threading.Event()


def ask(server):
    number = next(numbers)
    answer = server.infer("greet", {"text": np.array([[str(number)]], object)})["text"].item()
    word, echo, *rest = answer.decode().split()
    assert (word, echo) == ("hello", str(number))
    return number, *rest


def keep_asking(server):
    with server:
        while not stop.wait(0.02):
            sys.stdout.write(" ".join(map(str, ask(server))) + "\n")
            sys.stdout.flush()


# A Service pins each connection to one pod. Two for each put both pods under load.
by_pod = {}
while len(by_pod) < 2 or min(map(len, by_pod.values())) < 2:
    connection = ensembay.Connection(sys.argv[1])
    by_pod.setdefault(ask(connection)[1], []).append(connection)
numbers = itertools.count()
with ThreadPoolExecutor(4) as pool:
    jobs = [pool.submit(keep_asking, one) for some in by_pod.values() for one in some[:2]]
    sys.stdin.read()
    stop.set()
for job in jobs:
    job.result()
