"""Does the background work: fires schedules, advances queued runs and evals, posts webhooks."""
