"""Add predicted features to a search result, for Percolator or mokapot."""
