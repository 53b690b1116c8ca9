from ensembay.prosit.fragments import ANNOTATIONS
from ensembay.steps import RepeatedRowStep


class TritonPythonModel(RepeatedRowStep):
    """Answer every row with y1+1, y1+2, ... b29+3."""

    def load(self) -> None:
        # As objects, every row shares the same 174 strings, and does not get copies of its own.
        self.row = {"annotation": ANNOTATIONS.astype(bytes).astype(object)}
