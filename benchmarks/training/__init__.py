"""What `cotgate train` reaches on a CPU."""
