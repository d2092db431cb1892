"""Closure and future tests: whether the uncertainties are honest. See docs/closure.md."""

from n3fit.closure.job import closure_study, future_test

__all__ = ["closure_study", "future_test"]
