"""A fit at a glance: one HTML page, with its plots and tables as files. See docs/report.md."""

from n3fit.report.folder import report

__all__ = ["report"]
