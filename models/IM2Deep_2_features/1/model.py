from ensembay.chemistry.unimod import unimod
from ensembay.deeplc.features import mobility_inputs
from ensembay.deeplc.peptides import read_peptides
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Describe peptides of 4-60 residues, such as [UNIMOD:1]-AS[UNIMOD:21]DFK, by their atoms."""

    def load(self) -> None:
        unimod()  # so that no request waits for its tables

    def run(self, inputs: Tensors) -> Tensors:
        peptides = read_peptides(inputs["peptide_sequences"])  # [batch, 1] of bytes
        return mobility_inputs(peptides, inputs["precursor_charges"][:, 0])
