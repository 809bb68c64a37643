"""How good, and how costly, the faithfulness check is."""
