"""Read users' peptide tables, proteins and spectra."""
