"""What a plugin declares, and what it is handed."""
