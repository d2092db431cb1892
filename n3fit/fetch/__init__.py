"""Downloading theories, operators, PDF sets, fits and scans. Nothing else uses the network."""

from n3fit.fetch.job import fetch

__all__ = ["fetch"]
