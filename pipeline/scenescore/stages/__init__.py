"""What each command does, step by step. Start with `run`."""
