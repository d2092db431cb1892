"""Making a theory's FK tables. See docs/building.md."""
