"""Guided mode: the ordinary loop for a small model, with each step constrained by a schema.

`work.py` reads what has been done, `steps.py` says what may come next, `wording.py` puts both to
the model, `claims.py` checks what it says, and `guide.py` is the `Model` that joins them.
`programs.py` makes commands of its Python.
"""
