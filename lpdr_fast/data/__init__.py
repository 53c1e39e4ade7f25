"""Turns any table into checked, encoded columns with their row weights and clusters."""
