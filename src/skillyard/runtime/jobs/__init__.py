"""One file for each kind of work that a run can be."""
