"""A session's folders, and what goes into and out of them."""
