"""Typed state that is committed together with the step that changed it."""
