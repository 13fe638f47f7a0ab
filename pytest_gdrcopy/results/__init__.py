"""A run's result as typed data, and the rules that judge it. No pytest and no CUDA."""
