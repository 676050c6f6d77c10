"""Torch modules, and their weights as the flat vectors that travel."""
