"""Lowers fused groups to kernels and a host program, and compiles them."""
