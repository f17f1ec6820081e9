"""Bots: their manifests, memory and schedules."""
