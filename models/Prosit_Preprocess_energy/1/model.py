from ensembay.prosit.peptides import energies_from_percent
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Divide energies by 100, and refuse those that look divided already."""

    def run(self, inputs: Tensors) -> Tensors:
        return {"fraction": energies_from_percent(inputs["percent"][:, 0])[:, None]}
