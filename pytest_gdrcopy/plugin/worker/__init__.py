"""The forked processes that run the cases, and the pytest process's side of them."""
