"""The built-in re-rankers and scorers, registered through entry points like any other."""
