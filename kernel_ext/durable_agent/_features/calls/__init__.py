"""Calls of the user's code: checking their arguments, and making them."""
