from ensembay.deeplc.answers import IRT_RANGE, within
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Refuse a retention time that is outside the network's range."""

    def run(self, inputs: Tensors) -> Tensors:
        return {"irt": within(inputs["unchecked"], IRT_RANGE)}  # [batch, 1]
