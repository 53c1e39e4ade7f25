"""These simulations make docs/validation.md. Run `python -m asv_bench.validation`."""
