"""Kernels for processors: one set of templates for every vector width."""
