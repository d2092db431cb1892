"""Adaptive importance sampling of the unit cube. See docs/sampling.md."""

from n3fit.sampling.channels import Channel
from n3fit.sampling.integral import Events, Integral, efficiency, integrate
from n3fit.sampling.sampler import Sampler

__all__ = ["Channel", "Events", "Integral", "Sampler", "efficiency", "integrate"]
