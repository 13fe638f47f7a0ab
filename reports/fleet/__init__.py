"""Many nodes' reports as one."""
