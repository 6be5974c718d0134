"""Keeps secrets out of what is stored and shown.

`rule` defines what a secret is, `known` collects their values, `masking` hides them, and
`restoring` puts them back into an edited file.
"""
