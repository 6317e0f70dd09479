"""The commands that run no flow: init, scan, verify, inspect, and the dry run of a pack."""
