"""These modules sum rows into small cells, which then stand in for the rows."""
