"""`/metrics`: each replica counts for itself, and any replica answers for the whole service."""
