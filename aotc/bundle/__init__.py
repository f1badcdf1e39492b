"""The folder that a build makes: how it is written, and how Python runs it."""
