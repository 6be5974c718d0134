"""A sandbox's files and variables, which are committed together with the step that changed them."""
