"""Triton's own formats and rules: parsed configs, ONNX signatures and image tags."""
