"""The yields of binned channels, with their derivatives."""
