"""Says where a bundle's time goes, and how far each kernel is from the machine's limits."""
