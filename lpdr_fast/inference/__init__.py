"""What is computed from a fit: estimates, intervals, divergences, tests, balance and means."""
