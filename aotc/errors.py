"""The one exception type that users see."""


class Error(Exception):
    """A failure that the user can act on. Its message names the cause and, on later lines, the remedy."""
