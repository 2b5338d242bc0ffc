"""What `slatewise plugins` does for a plugin's author: list, scaffold and test."""
