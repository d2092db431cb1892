"""Make the manual's figures, by running the tutorials:  python docs/make_figures.py [WORLD]

It takes about four minutes. WORLD is the folder of a fit with the hadronic data that the gallery in
figures.md names. Without it, those figures stay as they are. closure_pulls.svg is copied from the
report of the study in faithfulness.md, and solvers.svg is `n3fit plot pdf` of the two global fits
in solvers.md. alphas_profiles.svg and power_corrections.svg are from the fit in alphas.md,
polarised.svg is the figure in polarised.md, and photon.svg is from `benchmarks/photon.py --figure`.
"""

import io
import re
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

import n3fit
from n3fit.plots import journal
from n3fit.training.solver import Result

DOCS = Path(__file__).resolve().parent


def run_tutorial(name, replicas=20):
    """Save a tutorial's YAML files and run its Python, in the working folder. Return its names.

    The tests ask for fewer `replicas` than the tutorials' 20.
    """
    names = {}
    text = (DOCS / "tutorials" / f"{name}.md").read_text(encoding="utf-8")
    text = text.replace("replicas=20", f"replicas={replicas}")
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        if language == "yaml":
            path = Path(code.splitlines()[0].removeprefix("# "))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")
        else:
            exec(compile(code, f"{name}.md", "exec"), names)
    return names


def save(figure, name):
    # Without dates and random names, a figure's file changes only if the figure does.
    with matplotlib.rc_context({"svg.hashsalt": "n3fit"}):
        figure.savefig(svg := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    (DOCS / "figures" / f"{name}.svg").write_text(compact(svg.getvalue()), encoding="utf-8")


def compact(svg):
    """Make one of Matplotlib's SVG files smaller, in ways that nobody can see."""
    svg = re.sub(r'<!--.*?-->|(?<=<g) id="\w+"', "", svg)
    svg = re.sub(r' [dxy]="[^"]*"', lambda at: re.sub(r"(\.\d\d)\d+", r"\1", at[0]), svg)
    styles = dict.fromkeys(re.findall(r' style="([^"]*)"', svg))
    for number, style in enumerate(styles):
        svg = svg.replace(f' style="{style}"', f' class="s{number}"')
    rules = "".join(f".s{number}{{{style}}}" for number, style in enumerate(styles))
    return re.sub(r"\s*\n\s*", "\n", svg.replace("</style>", f"{rules}</style>", 1))


def gallery():
    """Return the line of code for each image of the gallery, by the image's name."""
    page = (DOCS / "figures.md").read_text(encoding="utf-8")
    found = re.findall(r"```python\n(.*)\n```\n\n!\[.*\]\(figures/(gallery/\w+)\.svg\)", page)
    return {name: code for code, name in found}


def draw_gallery(fit, cut, world):
    if world:
        world.name = "world"
    for name, code in gallery().items():
        if (world or "world" not in code) and "dis_alphas" not in code:
            exec(code, {"n3fit": n3fit, "fit": fit, "cut": cut, "world": world})
            save(pyplot.gcf(), name)
            pyplot.close()


def draw_partons(fit):
    labels = ["DIS, 100 replicas"]
    axes = n3fit.plot(fit, ["g", "uv", "dv"], Q=3, xlim=(1e-3, 0.9), labels=labels)
    save(axes[0].figure, "partons")


def draw_cut(fit, cut):
    left, right = journal.panels(2, columns=2)
    n3fit.plot([fit, cut], "g", Q=10, xlim=(1e-4, 0.5), ax=left)
    n3fit.plot([fit, cut], "g", Q=10, xlim=(1e-4, 0.5), ratio_to=fit, ax=right)
    save(left.figure, "first_fit")


def draw_paper():
    pyplot.close("all")
    run_tutorial("short_paper")
    for number, name in zip(pyplot.get_fignums(), ("pdfs", "data", "impact"), strict=True):
        save(pyplot.figure(number), f"paper_{name}")


def draw_training(result: Result):
    figure = Figure(figsize=(6, 3.3), layout="constrained")
    ax = figure.add_subplot()
    epochs = [point.steps for point in result.curve]
    losses = [[point.training_loss, point.validation_loss] for point in result.curve]
    ax.plot(epochs, np.array(losses) / len(result.predictions), label=["training", "validation"])
    ax.axvline(result.best_epoch, color="grey", linestyle="--", label="best epoch")
    ax.set(xlabel="Epoch", ylabel="Loss per point", xlim=(0, result.stop_epoch), ylim=(1.8, 2.5))
    ax.legend()
    save(figure, "training")


if __name__ == "__main__":
    matplotlib.use("agg")
    world = n3fit.open_fit(Path(sys.argv[1]).resolve()) if sys.argv[1:] else None
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        first = run_tutorial("first_fit")
        draw_cut(first["fit"], first["cut"])
        draw_paper()
        draw_gallery(first["fit"], first["cut"], world)
        draw_partons(n3fit.run("dis", 100, report=False))
        draw_training(*n3fit.fit_replicas("quickstart", [1], "one"))
        figure = run_tutorial("own_data")["figure"]
        figure.set_size_inches(5.5, 3.5)
        save(figure, "own_data")
