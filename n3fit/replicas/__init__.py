"""Fitted replicas on disk: their files, and the vetoes that choose among them."""
