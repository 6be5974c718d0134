"""Recording the inputs that calls and runs depend on."""
