"""Flower's own engines: certificates, kits, the gateway, and keeping it all running."""
