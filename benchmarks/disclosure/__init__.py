"""How early content arrives, how well the gates judge, and what the stage costs."""
