"""Building blocks for a study, beyond the names of `tabgate` itself.

The built-in studies import nothing but `tabgate`, `tabgate.errors` and these modules, so yours can do all that they do.
"""
