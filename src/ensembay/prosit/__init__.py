"""The peptide pipeline: sequence, charge and energy in; spectrum and retention time out."""
