"""Measured runs: their files, and the join of a search result to its spectra."""
