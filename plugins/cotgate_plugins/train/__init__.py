"""`cotgate train`: the papers' models, trained from what the other plugins export."""
