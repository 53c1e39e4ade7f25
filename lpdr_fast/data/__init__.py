"""Any table becomes checked, prepared columns and weights."""
