"""Sound files and their spectra."""
