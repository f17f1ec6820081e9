"""The Python API: `Skillyard`, and one file for each of its attributes."""
