"""The wire protocols, as translations between values. Nothing here does I/O."""
