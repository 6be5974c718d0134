"""The backend that keeps a journal in a user's own `Store`."""
