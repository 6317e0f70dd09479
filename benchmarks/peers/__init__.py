"""The tools that packline is compared with."""
