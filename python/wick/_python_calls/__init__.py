"""Keeps what cannot be captured as calls back into Python."""
