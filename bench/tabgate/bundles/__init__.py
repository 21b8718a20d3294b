"""What a reviewer needs to run stored results again, as one ZIP file."""
