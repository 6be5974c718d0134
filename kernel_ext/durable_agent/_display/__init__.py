"""What every display shares: the view models, a step's one-line form, and the HTML templates.

Nothing here reads a journal, so the API, exports and test reports can all use it.
"""
