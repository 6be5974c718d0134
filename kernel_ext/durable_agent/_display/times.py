"""Formats times for people."""

from datetime import UTC, datetime


def utc_time(seconds: float) -> str:
    """A time as text, in UTC."""
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
