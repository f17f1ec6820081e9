"""Records the user's own folder before a run writes to it, to show the changes and put them back.

`scan` notes each file's mode and change time, and `contents` keeps what git does not hold.
`store` keeps two scans' difference as a `record`. `patch` shows that, and `restore` undoes it.
`ignored` rescues the files that the scans leave out.
"""
