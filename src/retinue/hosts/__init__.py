"""Protocols over which a host reaches the surfaces."""
