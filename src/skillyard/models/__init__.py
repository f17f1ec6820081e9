"""Models: three wire protocols over HTTP, and the embedded one."""
