"""A journal in a store of the user's own."""
