"""One member of a session: its states, its mesh of connections, and the election of a host."""
