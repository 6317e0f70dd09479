"""Records of several pictures, each in a file of its own."""
