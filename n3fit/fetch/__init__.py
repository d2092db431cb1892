"""Downloading theories, operators and PDF sets. Nothing else uses the network."""

from n3fit.fetch.job import fetch

__all__ = ["fetch"]
