"""Records branches and loops: every path through a stretch, joined at its end."""
