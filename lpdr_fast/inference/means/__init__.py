"""These modules estimate an outcome's mean in the numerator's population, with its error."""
