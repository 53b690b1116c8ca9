from ensembay.prosit.fragments import fragment_mz, possible_ions, relative_intensities
from ensembay.prosit.peptides import charges_from_one_hot
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Scale each spectrum to a base peak of 1 and add its m/z. Impossible ions are -1."""

    def run(self, inputs: Tensors) -> Tensors:
        residues = inputs["residues"]  # [batch, 30]
        possible = possible_ions(residues, charges_from_one_hot(inputs["charge"]))  # [batch, 174]
        return {
            "intensities": relative_intensities(inputs["peaks"], possible),
            "mz": fragment_mz(residues, possible),
            "ion_count": possible.sum(axis=1, keepdims=True),
        }
