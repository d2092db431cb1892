"""What each replica is given and does not fit: the axial charges, or the photon.

Baryon decays measure the first moments of ΔT3 and ΔT8 (arXiv:2503.11814). They are data, so each
replica of a polarised fit draws its own. In a QED fit, replica k has the LUXqed photon of member k
of another set (arXiv:2401.08749).
"""

import logging

import numpy as np

from n3fit.arrays import Floats
from n3fit.data import named_stream, replica_seed
from n3fit.flavours import AXIAL_CHARGES, EVOLUTION, PARTON_IDS
from n3fit.pdf.single import PDF, evolution_values, parton_values
from n3fit.problem.inputs import Inputs
from n3fit.runcard import Runcard
from n3fit.xgrids import EXPORT_X, log_quadrature

log = logging.getLogger(__name__)

MEASURED, ERRORS = np.transpose(list(AXIAL_CHARGES.values()))


def true_charges(truth: PDF, q0: float, card: Runcard) -> Floats:
    """Return the charges (2,) that a closure test measures: the truth's, with any noise."""
    assert card.closure is not None
    x, weights = log_quadrature()
    moments = weights @ evolution_values(truth, x, q0)[:, list(map(EVOLUTION.index, AXIAL_CHARGES))]
    noise = named_stream(card.closure.filterseed, "axial charges").normal(0, ERRORS)
    return np.asarray(moments + card.closure.fakenoise * noise)


def draw_charges(centres: Floats, card: Runcard, number: int) -> Floats:
    """Return one replica's charges (2,)."""
    stream = named_stream(replica_seed(card.mcseed, number), "axial charges")
    return np.asarray(centres + card.genrep * stream.normal(0, ERRORS))


def replica_photons(inputs: Inputs) -> Floats:
    """Return xγ (members, EXPORT_X) at Q0 for each member of `luxset`, or none without QED."""
    config, luxset, theory = inputs.card.fiatlux, inputs.luxset, inputs.theory
    if not (config and luxset and theory.QED):
        return np.zeros((0, len(EXPORT_X)))
    from n3fit.photon import LUX_SCALE, lux_photons

    for note in luxset.photon_notes:
        log.warning("Note: %s", note)
    changes = None
    if inputs.lux_errors:
        central, *varied = (
            parton_values(member, EXPORT_X, LUX_SCALE)[:, PARTON_IDS.index(22)]
            for member in inputs.lux_errors
        )
        streams = (
            named_stream(replica_seed(config.luxseed, number), "photon")
            for number in range(1, len(luxset.members) + 1)
        )
        deviates = np.array([stream.normal(size=len(varied)) for stream in streams])
        changes = deviates @ (np.array(varied) - central)
    return lux_photons(theory, luxset.partons(EXPORT_X, theory.q0), changes)
