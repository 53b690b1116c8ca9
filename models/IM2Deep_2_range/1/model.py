from ensembay.deeplc.answers import CCS_RANGE, within
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Refuse a collision cross section that is outside the network's range."""

    def run(self, inputs: Tensors) -> Tensors:
        return {"ccs": within(inputs["unchecked"], CCS_RANGE)}  # [batch, 1]
