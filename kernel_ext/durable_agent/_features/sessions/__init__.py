"""Sending prompts to sessions, and steering, forking, branching and erasing them."""
