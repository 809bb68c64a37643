"""Self-contained HTML reports: the page frame and its plots."""
