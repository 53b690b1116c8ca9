"""Find the mistakes in a model repository without starting a server."""
