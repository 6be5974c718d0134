"""Sessions as files: writing them as JSON Lines or a page, and reading them into a journal."""
