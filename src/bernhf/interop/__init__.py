"""What serves other tools: exports, imports, and our engine under theirs."""
