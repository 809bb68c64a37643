"""Whether two decisions mean the same, by rule: True, False, or None where rules can't tell."""
