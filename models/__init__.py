"""Real models with realistic inputs, for tests and benchmarks. Nothing here is installed with aotc."""
