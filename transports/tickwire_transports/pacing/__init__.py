"""How fast to send: the rate controller, the pacer, and the uplink that connections may share."""
