"""What a reply decided, and how to tell whether a probe decided the same."""
