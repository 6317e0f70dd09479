"""The scan stage: look for every key in the published stores, and write the reports."""
