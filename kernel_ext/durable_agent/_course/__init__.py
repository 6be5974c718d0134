"""The course: its practice world, its model, its exercises, and marking."""
