"""The split stage: choose each store's items, and decide which stores to build."""
