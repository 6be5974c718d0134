"""Finds and hashes the inputs of the user's code: other code, values, files and the environment.

All of this runs on the thread of a call or of its caller, and never on the commit loop.
"""
