"""Turns what a model keeps from call to call into a program's state."""
