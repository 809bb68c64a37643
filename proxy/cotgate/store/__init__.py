"""Records of exchanges and findings."""
