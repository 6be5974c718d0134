"""Agent, Run, Step, Session and Journal: thin handles on the runtime."""
