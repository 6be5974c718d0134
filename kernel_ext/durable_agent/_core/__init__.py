"""Events, `state = fold(events)` and `actions = plan(state)`. No I/O, no clock, no IPython."""
