"""Plain data: events, requests, replies, exchanges and findings."""
