import numpy as np

from ensembay.steps import RepeatedRowStep


class TritonPythonModel(RepeatedRowStep):
    """Answer every row with 0.35."""

    def load(self) -> None:
        self.row = {"fraction": np.array([0.35])}
