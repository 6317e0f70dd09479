"""The layouts that Hugging Face's `datasets` loads."""
