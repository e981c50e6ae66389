"""The parts of an HS3 file as channels, samples and settings, with the meanings of ROOT."""
