import numpy as np

from ensembay.steps import Step, Tensors


class TritonPythonModel(Step):
    """Average each text's token vectors, and scale the result to length 1."""

    def run(self, inputs: Tensors) -> Tensors:
        is_token = inputs["mask"][:, :, None] == 1  # [batch, tokens, 1]; padding is left out
        means = inputs["token_vectors"].mean(axis=1, where=is_token)
        return {"embedding": means / np.linalg.norm(means, axis=1, keepdims=True)}
