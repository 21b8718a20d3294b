"""Reports over the result store."""
