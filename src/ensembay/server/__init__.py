"""Start, watch and stop the real `tritonserver`."""
