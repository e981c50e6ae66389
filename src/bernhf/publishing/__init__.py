"""For those who have stock pyhf: exports, bundles that can be verified, and an optimizer."""
