"""Speed and fault measurements. Run them on a quiet machine."""
