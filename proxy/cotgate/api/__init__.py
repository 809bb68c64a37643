"""What clients speak: routes, wire formats and errors."""
