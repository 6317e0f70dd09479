"""One Prefect task a stage. They hold policy alone: names, retries and cache keys."""
