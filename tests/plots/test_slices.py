from types import SimpleNamespace

import numpy as np

from n3fit.data import covariance, find_dataset, load_dataset
from n3fit.pdf.uncertainty import ErrorRule, Uncertain
from n3fit.plots import style
from n3fit.plots.slices import SlicesFigure
from n3fit.plots.svg import as_svg

#: Slices on a logarithmic axis, a plain spectrum, and a single point.
NAMES = ["CMS_2JET_7TEV_M12-Y", "CDF_Z0_1P96TEV_ZRAP", "CMS_TTBAR_7TEV_TOT_X-SEC"]


def drawn(figure, name):
    info = find_dataset(name, ["legacy"] if name.startswith("CDF") else [])
    data = load_dataset(info, np.arange(info.ndata))
    metrics = SimpleNamespace(data=data.central, covariance=covariance([data]))
    subset = SimpleNamespace(datasets=[data], experimental=metrics)
    theory = Uncertain(np.outer([0.9, 1.2], data.central), ErrorRule(2))
    with style.plot_style():
        return as_svg(figure.draw(info, subset, {0: theory}, ["theory"]))


def test_a_dataset_leaves_no_trace_in_the_figure_of_the_next():
    alone, figure = {name: drawn(SlicesFigure(), name) for name in NAMES}, SlicesFigure()
    for name in (*NAMES, NAMES[1], NAMES[0]):
        assert drawn(figure, name) == alone[name]
