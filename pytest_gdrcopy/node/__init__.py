"""Facts about a node, read once into plain data, and their diagnosis."""
