"""Tables: how they are declared, read, checked, and split into training and test rows."""
