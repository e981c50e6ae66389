"""The likelihood of unbinned channels, with its derivatives."""
