"""Zenodo, both ways: the original study's deposit, and one made of our records."""
