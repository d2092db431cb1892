"""Leading-order Drell–Yan grids. See docs/drell_yan.md."""
