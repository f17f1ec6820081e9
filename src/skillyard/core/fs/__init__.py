"""Files and folders: safe walks, atomic writes, locks, and faults of the disk."""
