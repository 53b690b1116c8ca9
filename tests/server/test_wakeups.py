import os

import psutil


def test_only_tritons_own_threads_give_way_to_their_wakers(server):
    family = psutil.Process(server.process.pid).children()
    (triton,) = (child for child in family if child.name() == "tritonserver")
    assert os.sched_getscheduler(triton.pid) == os.SCHED_BATCH
    assert {os.sched_getscheduler(step.pid) for step in triton.children()} == {os.SCHED_OTHER}
