"""Writes a schema as a TypeScript module, for the client in `web/`."""
