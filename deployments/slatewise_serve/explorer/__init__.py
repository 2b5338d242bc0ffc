"""A page for trying plugins on a catalogue's users. Its requests are never recorded."""

from slatewise_serve.explorer.pages import routes

__all__ = ["routes"]
