"""Hands a model's branches and loops to torch.export as higher-order operators.

A side or a body is traced in line, by export's own tracer, and its nodes are then cut
out into a subgraph. Whatever they use from outside becomes an operand.
"""
