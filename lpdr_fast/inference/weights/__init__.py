"""These modules cap and calibrate weights, and report the balance that they give."""
