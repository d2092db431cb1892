"""A `fitting` block for any basis."""

from n3fit.runcard import FIT_BASES, BasisEntry, Fitting


def fitting_of(name, sum_rules="ALL", *, reverse=False, largex=(2.0, 4.0), trainable=False):
    names = FIT_BASES[name][:: -1 if reverse else 1]
    basis = [BasisEntry(fl=n, smallx=(0.3, 0.7), largex=largex, trainable=trainable) for n in names]
    return Fitting(fitbasis=name, basis=basis, sum_rules=sum_rules)
