"""Fitted replicas on disk: their files, and the vetoes that choose among them.

Reading them imports no SciPy, which would take longer than the rest of `n3fit status`.
"""
