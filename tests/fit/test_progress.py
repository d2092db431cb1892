import logging
from types import SimpleNamespace

import pytest

from n3fit.fit.progress import ProgressDisplay


@pytest.mark.parametrize(("best", "ending"), [(29, "30 steps"), (20, "best epoch 20")])
def test_a_best_epoch_is_named_only_if_the_replica_looked_back(caplog, best, ending):
    chi2 = dict.fromkeys(("chi2", "training_chi2", "validation_chi2"), 1.0)
    member = SimpleNamespace(number=1)
    result = SimpleNamespace(member=member, passed=True, best_epoch=best, stop_epoch=30, **chi2)
    with caplog.at_level(logging.INFO, "n3fit"):
        ProgressDisplay().show(result)
    assert caplog.messages[-1].endswith(f"validation 1.000, {ending}")
