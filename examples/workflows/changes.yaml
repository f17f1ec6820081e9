changes:
  - Exports can now be written as CSV.
  - The import no longer fails on files with a byte-order mark.
