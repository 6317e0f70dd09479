"""Fetch pictures from untrusted URLs, politely. It knows nothing of stores."""
