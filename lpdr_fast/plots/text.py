"""Fits labels into pictures."""


def shortened(text: str, most: int) -> str:
    """Returns at most `most` characters, of which the last is an ellipsis if any were cut."""
    return text if len(text) <= most else text[: most - 1] + "…"
