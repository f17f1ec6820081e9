"""Installs skills from elsewhere, and runs none of what it installs.

Start at `operations`. There `sources` parses a source, `fetch` opens it as a tree of files, `tree`
picks out its skills, `plugin_skills` adds what they use of their agent plugins, and `transaction`
puts them in place together with the lock file.
"""
