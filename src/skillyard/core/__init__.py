"""The values that every layer shares: errors, limits, settings, messages and events."""
