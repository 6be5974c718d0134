"""OpenTelemetry spans, made from events once they are committed."""
