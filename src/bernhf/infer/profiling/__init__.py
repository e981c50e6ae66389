"""The profile likelihood: scans, contours and impacts."""
