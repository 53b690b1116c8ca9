from ensembay.prosit.peptides import encode_residues, network_tokens, only_column
from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Tokenise peptides of 2-30 residues, such as AC[UNIMOD:4]M[UNIMOD:35]K."""

    def run(self, inputs: Tensors) -> Tensors:
        sequences = only_column(inputs["peptides_in_str:0"])  # [batch] of bytes
        residues = encode_residues(sequences)  # [batch, 30]
        return {"peptides_in:0": network_tokens(residues), "residues": residues}
