"""`cotgate demo`: a real small model, the gateway, sample questions and their verdicts."""
