"""The Prefect flows. Each reads top to bottom as its list of stages."""
