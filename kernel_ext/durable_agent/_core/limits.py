"""Sizes past which input is refused or shortened. docs/guarantees.md lists them for users.

All are in characters, but for the last three.
"""

NAME = 1_000
PROMPT = 10_000_000
ARGUMENTS = 10_000_000
REPLY = 100_000_000
"""On the wire, where a streamed word takes some fifty times its length."""
RESULT = 100_000_000
DOCUMENT = 100_000_000
RESULT_FOR_MODEL = 100_000
"""A stored request is rebuilt with this, so it cannot change without a new setting to record."""
PRINTED = 1_000_000
ERROR = 100_000
VALUES = 2_000_000
"""In one result."""
DEPTH = 64
"""Nesting past this is not stored as structure: parsers downstream recurse."""
WAIT = 1000 * 365 * 86_400.0
"""Seconds, for a sleep or a timeout."""
