"""Which resources a runcard needs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from n3fit.errors import InputError
from n3fit.fetch.resource import Resource
from n3fit.resources import MissingResource, find_fit, find_operator, parent_theories
from n3fit.runcard import Runcard, find_file, locate, locate_pdf

log = logging.getLogger(__name__)


def needed_by(card: Runcard, failures: list[str]) -> Iterator[Resource]:
    """Yield what the card's fit reads, and add to `failures` what cannot be named or fetched.

    Install each before asking for the next: a theory's card, which tells what else is
    needed, may arrive only with its tables.
    """
    # These load HOPPET and PineAPPL, which a fetch by name does without.
    from n3fit.pdf.single import CUSTOM_PDFS
    from n3fit.problem.whole_sets import LUX_ERRORS
    from n3fit.theory import alphas_theories, interpolated_theories, varied_theories
    from n3fit.theory.ihou import ihou_theories

    @contextmanager
    def attempt() -> Iterator[None]:
        try:
            yield
        except InputError as error:
            failures.append(str(error))

    cuts, closure, covmat = card.datacuts, card.closure, card.theorycovmatconfig
    is_varied = covmat is not None and bool(covmat.point_prescriptions)
    theories = [card.theory.theoryid, card.theory.t0theoryid]
    theories.append(closure.faketheoryid if closure else None)
    # `fromintersection` reads only the cards, most of which come with nnpdf-data.
    theories += [n for n in card.cut_theories if cuts.similarity_specs or not _has_card(n)]
    # The card of a listed variation may come only with its tables.
    theories += covmat.theoryids if covmat and is_varied else ()
    for number in (number for number in theories if number is not None):
        with attempt():
            yield from _with_parents(number)
    with attempt():
        for number in sorted(varied_theories(card).values()):
            yield from _with_parents(number)
    with attempt():
        for number in sorted({n for found in ihou_theories(card).values() for n in found}):
            yield from _with_parents(number)
    with attempt():
        values = covmat.alphas_values if covmat else ()
        for number in alphas_theories(card.theory.theoryid, values) if values else ():
            yield from _with_parents(number)
    for entry in (entry for entry in card.theory_parameters if entry.is_interpolated):
        with attempt():
            for number in entry.theoryids:
                yield from _with_parents(number)
            found = interpolated_theories(card.theory.theoryid, entry.name, entry.theoryids)
            for number in found.values():
                yield from _with_parents(number)

    truth = closure.fakepdf if closure and closure.fakepdf not in CUSTOM_PDFS else None
    sets = [cuts.t0pdfset, truth, covmat.pdf if covmat and is_varied else None]
    if lux := card.fiatlux:
        sets += [lux.luxset, LUX_ERRORS if lux.additional_errors else None]
    for name in filter(None, [*sets, *card.unpolarised_sets]):
        with attempt():
            place = locate_pdf(card, name)
            yield Resource("fit" if _is_fit(place) else "pdf", place)
    for spec in cuts.similarity_specs:
        with attempt():
            yield Resource("pdf", locate_pdf(card, str(spec.pdf or cuts.pdf)))
    with attempt():
        if card.trial_specs:
            yield Resource("scan", locate(card, card.trial_specs.hyperscan))
    with attempt():
        if card.load_weights_from_fit:
            yield Resource("fit", locate(card, card.load_weights_from_fit))
    for key, file in (
        ("load", card.load),
        ("user_covmat_path", covmat and covmat.user_covmat_path),
    ):
        with attempt():
            if file:
                find_file(card, file, key)
    if _wants_operator(card.theory.theoryid, polarised=card.is_polarised):
        own = card.theory.theoryid
        yield Resource("operator", own if find_operator(own) else [own, *parent_theories(own)][-1])


def _with_parents(theory_id: int) -> Iterator[Resource]:
    yield Resource("theory", theory_id)
    for parent in parent_theories(theory_id)[:1]:
        yield from _with_parents(parent)


def _has_card(theory_id: int) -> bool:
    from n3fit.theory import find_card

    with suppress(MissingResource):
        return bool(find_card(theory_id))
    return False


def _wants_operator(theory_id: int, *, polarised: bool) -> bool:
    """Return whether export would have to compute the theory's operator, for want of one."""
    from n3fit.evolution import beyond_hoppet, check_settings
    from n3fit.theory import read_card

    try:
        theory = replace(read_card(theory_id), polarised=polarised)
        check_settings(theory)
        return beyond_hoppet(theory) is not None
    except MissingResource:
        log.info("No operator is sought for theory %s, whose card is not known.", theory_id)
    except InputError as error:
        log.info("No operator is sought. %s", error)
    return False


def _is_fit(name: str) -> bool:
    with suppress(MissingResource):
        return (find_fit(name) / "filter.yml").is_file()
    return False
