from ensembay.prosit.fragments import mask_impossible, possible_ions
from ensembay.prosit.peptides import charges_from_one_hot, encode_residues, only_column
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Put -1 in the slots of ions that the precursor cannot form."""

    def run(self, inputs: Tensors) -> Tensors:
        residues = encode_residues(only_column(inputs["peptides_in:0"]))  # [batch, 30]
        charges = charges_from_one_hot(inputs["precursor_charge_in:0"])  # [batch]
        possible = possible_ions(residues, charges)  # [batch, 174]
        return {"out/Reshape:1": mask_impossible(inputs["peaks_in:0"], possible)}
