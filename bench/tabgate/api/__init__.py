"""tabgate from a script or a notebook."""
