"""Recording what calls depend on, and redoing the runs that are out of date."""
