"""What tests and benchmarks share: independent oracles, and makers of workspaces."""
