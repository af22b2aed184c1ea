"""A server that has a join code, and its clients: the ordinary roles, with a rendezvous added."""
