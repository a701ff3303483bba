"""What is predicted for each node."""
