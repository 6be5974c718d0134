"""The agent loop, and its model calls, summaries and fallback models."""
