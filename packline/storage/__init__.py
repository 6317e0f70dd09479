"""Object storage. Importing this package loads no client."""
