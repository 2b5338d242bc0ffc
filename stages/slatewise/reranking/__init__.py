"""Runs re-ranking plugins, and makes a valid slate of whatever they answer."""
