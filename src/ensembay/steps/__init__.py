"""What a `model.py` builds on. This package can only be imported inside Triton."""

from ensembay.steps.step import RepeatedRowStep, Step, Tensors

__all__ = ["RepeatedRowStep", "Step", "Tensors"]
