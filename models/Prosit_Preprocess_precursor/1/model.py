from ensembay.prosit import peptides
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Check each precursor, and encode it for the networks."""

    def run(self, inputs: Tensors) -> Tensors:
        residues = peptides.encode_residues(peptides.only_column(inputs["sequence"]))  # [batch, 30]
        return {
            "residues": residues,
            "tokens": peptides.network_tokens(residues),
            "one_hot_charge": peptides.one_hot_charges(inputs["charge"][:, 0]),
            "energy": peptides.energies_from_percent(inputs["energy_percent"][:, 0])[:, None],
        }
