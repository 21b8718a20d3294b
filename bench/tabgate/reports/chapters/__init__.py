"""What a report says: a module for each chapter or table."""
