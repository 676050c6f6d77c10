"""Generated data for the demos. Figures on it show that the software works, and nothing more."""
