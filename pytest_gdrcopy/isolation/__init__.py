"""The processes that cases run in: the warm worker, its peers and its forks."""
