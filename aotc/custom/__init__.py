"""Operators that users define, in Python or in index notation. Both become the same primitives."""
