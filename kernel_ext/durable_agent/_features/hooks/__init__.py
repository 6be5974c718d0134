"""Calling the user's hooks, and storing what they decide."""
