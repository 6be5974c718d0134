"""The program inside a sandbox. It is never run outside one."""
