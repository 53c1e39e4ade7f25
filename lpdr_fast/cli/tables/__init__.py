"""Reading and writing tables, with no statistics."""
