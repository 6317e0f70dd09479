"""Pack images into verified training stores, and read them back."""
