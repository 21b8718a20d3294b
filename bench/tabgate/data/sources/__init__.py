"""Where tables come from: the catalog, OpenML, UCI, a URL, or the user's own files, frames and functions."""
