"""The Jupyter integration: magics, cell tracking, finding the journal, outputs and restarts.

In this package, "the page" is the notebook in the browser, with our JupyterLab extension.
"""
