"""Find identical files and near copies, from what the index holds."""
