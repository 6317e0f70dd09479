"""What every layer shares: errors, the recipe, items, the schema and progress."""
