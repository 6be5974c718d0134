"""Resources, such as connections, that are started for the tools that need them."""
