"""What lasts: the ledger of runs, the effects recorded in it, and blobs."""
