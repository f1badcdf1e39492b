"""What a bundle costs the application around it: `python -m models.embedding`."""
