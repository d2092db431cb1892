from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from n3fit.flavours import PARTONS_FROM_EVOLUTION
from n3fit.replicas.exportgrid import LABELS, exportgrid_text
from n3fit.xgrids import EXPORT_X


@pytest.mark.parametrize("digits", [1, 8, 30])
def test_the_text_is_that_of_yaml(digits):
    rng, shape = np.random.default_rng(digits), (len(EXPORT_X), 14)
    xf = (rng.normal(size=shape) * 10.0 ** rng.integers(-12, 18, (shape[0], 1))).round(digits)
    xf[:4] = 0
    xf[:3, 0] = 1e-9, np.nan, -np.inf
    with np.errstate(invalid="ignore"):
        text = exportgrid_text(xf, 7, SimpleNamespace(thresholds=(), q0=1.65))
        partons = (xf @ PARTONS_FROM_EVOLUTION.T).tolist()
    content = {"replica": 7, "q20": 1.65**2, "xgrid": EXPORT_X.tolist(), "labels": LABELS}
    content["pdfgrid"] = partons
    assert text == yaml.dump(content, Dumper=yaml.CSafeDumper, default_flow_style=None)
