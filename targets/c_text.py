"""Puts text from a model into C, where it must stay text."""

import re

_ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\", ord("\n"): "\\n", ord("?"): "\\?"}  # "??/" is a trigraph


def string_literal(text: str) -> str:
    """A C string that holds the text as UTF-8."""
    # Octal, since a hexadecimal escape would swallow the digits after it.
    pieces = (
        _ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}")
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(pieces)}"'


def comment(text: str) -> str:
    """A C comment on one line that shows the text, whatever it holds."""
    visible = "".join(character if character.isprintable() else " " for character in text)
    # Parts whatever would end the comment, seem to start another, or be a trigraph.
    return f"/* {re.sub(r'(?<=[*])(?=/)|(?<=/)(?=[*])|(?<=[?])(?=[?])', ' ', visible)} */"
