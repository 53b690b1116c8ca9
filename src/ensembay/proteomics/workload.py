"""Made-up peptide requests, for measuring speed."""

import numpy as np
from tritonclient.grpc.model_config_pb2 import ModelConfig

from ensembay.prosit.peptides import AMINO_ACIDS, MAX_LENGTH

_LETTERS = np.frombuffer(AMINO_ACIDS.encode(), np.uint8)
_SHORTEST = 7


def random_peptides(count: int, rng: np.random.Generator) -> np.ndarray:
    """Bytes [count], of 7 to 30 residues. In practice no two are alike."""
    letters = rng.choice(_LETTERS, (count, MAX_LENGTH))
    letters[np.arange(MAX_LENGTH) >= rng.integers(_SHORTEST, MAX_LENGTH + 1, (count, 1))] = 0
    return letters.view(f"S{MAX_LENGTH}")[:, 0].astype(object)


def sample_inputs(
    config: ModelConfig, rows: int, rng: np.random.Generator
) -> dict[str, np.ndarray] | None:
    """A request to a peptide ensemble, or None if the model is not one."""
    names = [tensor.name for tensor in config.input]
    if names[0] not in ("peptide_sequences", "peptides_in_str:0"):
        return None
    columns = (
        random_peptides(rows, rng),
        rng.integers(2, 4, rows, np.int32),
        np.full(rows, 30 if names[0] == "peptide_sequences" else 0.3, np.float32),
    )
    return {name: column[:, None] for name, column in zip(names, columns, strict=False)}
