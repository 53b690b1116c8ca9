"""Peptide jobs: users' files in, libraries and pictures out, on any model that fits."""
