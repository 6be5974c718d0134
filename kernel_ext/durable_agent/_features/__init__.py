"""The runtime part of each feature, one folder each. Their pure rules are in `_core`."""
