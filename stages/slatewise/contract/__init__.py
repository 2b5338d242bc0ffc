"""The types that every stage, plugin and interface agrees on. Imports no other layer."""
