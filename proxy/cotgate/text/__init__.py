"""Reading model text. Nothing here does I/O."""
