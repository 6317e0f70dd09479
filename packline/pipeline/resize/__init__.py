"""The resize stage: reuse each item's stored images, or decode, resize and encode it."""
