"""The real Codex CLI and Claude Code in a tool loop through the gateway."""
