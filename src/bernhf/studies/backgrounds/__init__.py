"""Other models of a background: variants, function families and the envelope's candidates."""
