"""Models: one small interface, the OpenAI client, and the scripted stand-in."""
