"""Storage backends, which append and read events without interpreting them."""
