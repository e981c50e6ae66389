"""What a statistics review asks of a background model, and the verdicts."""
