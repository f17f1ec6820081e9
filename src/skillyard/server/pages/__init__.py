"""The pages: their routes, views, templates and static files."""
