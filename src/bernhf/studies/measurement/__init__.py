"""What a measurement's paper quotes beside an interval: its parts, functions of it, channels."""
