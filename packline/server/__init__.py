"""Prefect servers: finding one for a run, starting one, and `packline serve`."""
