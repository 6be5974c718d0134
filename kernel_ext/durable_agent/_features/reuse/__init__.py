"""Finding what is out of date in stored runs, and reusing the results that are not."""
