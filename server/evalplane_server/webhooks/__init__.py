"""Webhooks: events stored with their decision, then signed and sent."""
