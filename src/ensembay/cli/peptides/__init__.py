"""The peptide commands."""
