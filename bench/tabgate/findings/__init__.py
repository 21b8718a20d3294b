"""What a result keeps beyond its predictions, so that reports need neither the table nor the model."""
