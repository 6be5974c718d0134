"""The classes that users call: `Agent`, `Workflow`, `Run`, `Step`, `Session`, `Journal`, `Batch`.

They check their arguments and pass the work to a journal's `Client`.
"""
