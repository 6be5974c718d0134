"""Exporting sessions to files, importing them, and moving them between journals."""
