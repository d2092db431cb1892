"""Hyperoptimisation: fitting the methodology against held-out data. See docs/scan.md."""

from n3fit.scan.job import scan

__all__ = ["scan"]
