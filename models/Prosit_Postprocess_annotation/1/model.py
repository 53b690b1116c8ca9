from ensembay.prosit.fragments import ANNOTATIONS
from ensembay.steps import RepeatedRowStep


class TritonPythonModel(RepeatedRowStep):
    """Answer every row with y1+1, y1+2, ... b29+3."""

    def load(self) -> None:
        self.row = {"annotation": ANNOTATIONS}
