"""What users' code depends on: its code, its values and its surroundings, each with a hash.

All of it runs on the thread of a call or of its caller, and never on the commit loop.
"""
