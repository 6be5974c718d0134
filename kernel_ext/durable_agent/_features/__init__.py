"""One folder for each feature, with its pure rules and its runtime part. See `built_in.py`."""
