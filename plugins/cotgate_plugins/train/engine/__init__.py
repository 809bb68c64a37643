"""All that touches torch, TRL and PEFT. Nothing imports it until a recipe runs."""
