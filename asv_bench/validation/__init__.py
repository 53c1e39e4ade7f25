"""The simulations behind docs/validation.md. Run `python -m asv_bench.validation`."""
