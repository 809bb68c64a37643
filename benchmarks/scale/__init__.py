"""Many streams, large requests, checks under load, faults and long runs."""
