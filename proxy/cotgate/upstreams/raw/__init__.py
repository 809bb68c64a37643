"""Continuing a reply on any chat template: the server renders the prompt, and completes it raw."""
