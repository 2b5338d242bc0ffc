"""The command line, ingest, evaluation, simulation and reports."""
