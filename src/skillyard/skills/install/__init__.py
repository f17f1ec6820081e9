"""Brings skills in from elsewhere, and runs none of what it brings.

`spelling` parses a source, `fetch` opens it as a tree of files, `packages` picks skills out of the
tree, and `transaction` puts them in place together with the lock file.
"""
