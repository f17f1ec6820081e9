"""The only way out of a sandbox: a proxy on the host, for the hosts that the user allowed."""
