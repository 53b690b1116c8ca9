"""DeepLC and IM2Deep, which read a peptide as atoms: array logic and conversion of weights."""
