"""Who a server is: identities, their key files, and the invites that pin them."""
