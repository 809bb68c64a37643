"""What is made of finished exchanges and findings: tallies, metrics and drift alerts."""
