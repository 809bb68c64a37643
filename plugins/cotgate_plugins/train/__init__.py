"""Training the papers' models from the gateway's exports."""
