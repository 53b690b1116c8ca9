"""What a `model.py` builds on. This package can only be imported inside Triton."""

from ensembay.steps.bls import call, call_many
from ensembay.steps.joining import Tensors
from ensembay.steps.step import RepeatedRowStep, Step

__all__ = ["RepeatedRowStep", "Step", "Tensors", "call", "call_many"]
