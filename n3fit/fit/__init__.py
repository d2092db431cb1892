"""Fitting replicas into a fit folder."""
