"""Does the work that nobody waits at a terminal for: schedules, queued runs, webhooks."""
