"""The photon of a PDF, by the LUXqed formula. See docs/photon.md."""

from n3fit.photon.formula import LUX_SCALE
from n3fit.photon.lux import check_photon, lux_photons

__all__ = ["LUX_SCALE", "check_photon", "lux_photons"]
