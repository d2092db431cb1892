from n3fit.runcard import FIT_BASES, fits_charm


def test_only_the_perturbative_charm_bases_lack_charm():
    without = {name for name in FIT_BASES if not fits_charm(name)}
    assert without == {"NN31PC", "PDF4LHC20", "FLAVOURPC"}
