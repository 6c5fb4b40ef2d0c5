"""Environments, workers and containment: everything between a planned trial and its record."""
