"""Fit the networks to a lab: its collision energy, its gradient and its ion mobility."""
