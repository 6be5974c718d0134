"""Records that are kept in each user's data folder, because a notebook file cannot be trusted.

Losing a record only means that the user is asked a question. So errors in reading or writing
records are ignored.
"""
