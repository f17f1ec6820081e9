"""The work that is not a run: install, review, doctor, gc, export, import and cluster copy."""
