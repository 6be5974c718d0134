"""The adapter for Pi."""
