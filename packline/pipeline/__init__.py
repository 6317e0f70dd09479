"""The work behind each stage of a pack or a repair. The flows add order, retries and caching."""
