"""What the cases across nodes do in their workers. They reach the other ranks through the pytest process."""
