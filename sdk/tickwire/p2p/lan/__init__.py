"""Finding games on the local network by broadcast."""
