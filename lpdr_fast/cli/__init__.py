"""The `lpdr` command. Optional packages are imported only by the code that uses them."""

from .entry import main

__all__ = ["main"]
