"""Using a trained network, without Lightning."""
