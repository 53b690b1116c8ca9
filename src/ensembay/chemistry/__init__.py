"""Peptides as molecules: their residues, modifications and masses."""
