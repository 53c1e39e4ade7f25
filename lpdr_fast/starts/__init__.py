"""The start: log r0 as a sum of terms."""
