"""Support code for the course: a practice world, a scripted model, exercises and marking."""
