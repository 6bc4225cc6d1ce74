"""Puts a worker in any language through the lease protocol, against a scripted server."""
