"""The runtime code of each feature, one folder per feature. The pure rules are in `_core`."""
