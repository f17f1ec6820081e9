"""All SQL and all stored files: the ledger of runs, the other tables, and the blobs."""
