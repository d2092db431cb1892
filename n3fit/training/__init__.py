"""The one trainer: blocks of compiled epochs on the fast tables, checked on the exact ones."""
