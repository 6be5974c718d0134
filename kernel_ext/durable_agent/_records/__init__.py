"""What is kept for each user, outside any notebook: a notebook's own word cannot be trusted.

Losing any of it costs a question, and nothing else. So what cannot be read or written is passed by.
"""
