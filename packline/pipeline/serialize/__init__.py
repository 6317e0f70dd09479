"""The serialize stage: write the resized items into a staged store."""
