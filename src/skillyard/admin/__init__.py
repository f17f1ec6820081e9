"""Maintenance: doctor, gc, a bot's export and import, and the copy to a cluster."""
