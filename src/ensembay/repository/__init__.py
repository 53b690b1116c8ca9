"""Read, check and build Triton model repositories."""
