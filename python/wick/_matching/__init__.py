"""Tells whether a program is still right for a live model."""
