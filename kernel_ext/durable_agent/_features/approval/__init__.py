"""Gates: the facts that the approval rule needs, and the commands that decide a gate."""
