"""The local model: llama.cpp on loopback, and the starter weights that it runs."""
