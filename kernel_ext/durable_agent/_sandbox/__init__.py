"""A confined process for a model's code, and the snapshots of its files and variables.

`guest` runs inside the sandbox, beside the model's code. So nothing that it sends is trusted.
"""
