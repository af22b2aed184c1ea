"""One endpoint and its peers: the server and client roles, broadcasts, requests and rates."""
