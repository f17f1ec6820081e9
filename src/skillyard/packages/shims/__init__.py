"""What a command gets for pip, uv and npm: they install nothing, and say if a package is there.

These run inside the sandbox, from a copy. They may import only each other, the standard library
and `packaging`.
"""
