"""From model folders and weights to a repository that stock Triton loads."""
