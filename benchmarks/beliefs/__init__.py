"""Beliefs about the other camper in CaSiNo, and examples with a real model."""
