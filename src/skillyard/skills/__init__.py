"""Reading, finding, searching and pinning skills."""
