"""A generated shop, and a first look at what re-ranking does to its slates."""
