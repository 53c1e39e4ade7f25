"""The simulations behind docs/validation.md. Run them with `python -m validation`."""
