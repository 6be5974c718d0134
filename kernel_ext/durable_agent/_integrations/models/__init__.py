"""The interfaces for models and harnesses, the OpenAI model, and the scripted model for tests."""
