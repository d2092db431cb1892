"""The page of a study of tensions."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from n3fit.files import record_text
from n3fit.flavours import FITTED_PARTONS
from n3fit.plots import style
from n3fit.report.document import Item, Plot, Table, publish, write_document
from n3fit.studies.tension.refits import OTHERS
from n3fit.studies.tension.result import CURVES, Tensions
from n3fit.studies.tension.significance import FALSE_ALARMS

RECORD = "tensions.json"
#: How many datasets the figure of the ranking shows, and how many get a panel of their own.
RANKED, DETAILED = 25, 4
#: How many sources the table of systematics shows.
SOURCES = 15


def write_page(result: Tensions, folder: Path, force: bool, max_cores: int | None) -> Path:
    """Write the report and `RECORD` into `folder`, and return its page."""
    sections = {
        "Summary": result.summary,
        "Ranking": _ranking(result),
        "Refits": _refits(result) if result.refits else [],
        "Systematics": _systematics(result),
        "Pulls on the PDFs": _pulls(result),
    }
    sections = {title: items for title, items in sections.items() if items}

    def fill(draft: Path) -> None:
        heading = result.name, "tensions", "Tensions between datasets", result.headline
        write_document(draft, *heading, [], sections, max_cores=max_cores)
        (draft / RECORD).write_text(record_text(result.record()) + "\n", encoding="utf-8")

    return publish(folder, fill, force)


def _ranking(result: Tensions) -> Iterator[Item]:
    yield (
        "Each dataset takes four tests: of its χ², of the pulls of its systematics, of its "
        "normalisation beside the other data, and of its pulls on the PDFs. Its significance is "
        "that of the worst test, allowing for the number of sources, PDF values and tests. Above "
        f"{result.level:.1f}σ it raises an alarm, which consistent data do in at most "
        f"{FALSE_ALARMS:.0%} of fits."
    )
    shown = min(len(result.findings), RANKED)
    figure, (ax,) = style.panels(1, 1, height=0.8 + 0.19 * shown, left=3.6)
    result.plot(shown, ax)
    yield Plot("ranking", "The significance of each dataset (bars), and of its tests.", figure)
    header = {
        "dataset": "Dataset", "significance": "σ", "points": "N", "chi2": "χ²/N",
        "chi2_t0": "With t0", "n_sigma": "nσ", "Z": "Z", "source_pull": "λ",
        "pulls_on": "It wants",
    }  # fmt: skip
    caption = (
        "σ is the significance, and alarms are marked. χ²/N and nσ = (χ²/N − 1) / √(2/N) have the "
        "experimental covariance, and the tests have the t0 one. Above Z = 4, small errors in the "
        "correlations change χ² much. λ is the largest pull of a systematic."
    )
    rows = result.table.reset_index()[list(header)].to_numpy().tolist()
    yield Table("ranking", caption, list(header.values()), rows, ".2f", range(len(result.alarms)))


def _refits(result: Tensions) -> Iterator[Item]:
    header = ["Dataset", "χ²/N before", "χ²/N weighted", "χ²/N without"]
    header += ["Δχ² weighted", "Δχ² without"]
    for name, refits in result.refits.items():
        yield refits.summary
        rest = sorted(
            refits.chi2.keys() - {name, OTHERS},
            key=lambda other: -refits.changes[other]["weighted"].value,
        )
        names = [name, OTHERS, *rest]
        rows = [
            [key, *(f"{each:.3f}" for each in refits.chi2[key].values())]
            + [f"{each:+.1f}" for each in refits.changes[key].values()]
            for key in names
        ]
        caption = (
            f"The fits with a weight of {refits.weight:.3g} on {name}, and without it. χ² has the "
            f"t0 covariance. The errors are those of {refits.replicas} paired replicas."
        )
        marked = list(map(names.index, refits.opponents))
        folded = "The χ² of each dataset" if len(result.refits) > 1 else ""
        yield Table(f"refits_{name}", caption, header, rows, marked=marked, folded=folded)


def _systematics(result: Tensions) -> Iterator[Item]:
    rows = [
        [finding.name, *source]
        for finding in result.findings
        for source in finding.sources[["pull", "error", "significance"]][:SOURCES].itertuples()
    ]
    rows.sort(key=lambda row: -abs(float(row[2])))
    if not rows:
        yield "No dataset has a correlated systematic."
        return
    caption = (
        "The largest pulls, with the sources of each dataset fitted to it alone. The "
        "significance is λ over its expected scatter, and does not allow for the "
        f"{sum(len(finding.sources) for finding in result.findings)} sources that were looked at."
    )
    header = ["Dataset", "Source", "Pull λ", "Error", "Significance"]
    yield Table("systematics", caption, header, rows[:SOURCES], ".2f")


def _pulls(result: Tensions) -> Iterator[Item]:
    def plot(name: str, caption: str, shown: Sequence[str], measure: str, folded: str = "") -> Plot:
        figure, panels = style.panels(len(shown), 2, height=3.0)
        for each, ax in zip(shown, panels, strict=True):
            result.plot_sensitivity(each, measure, ax)
        return Plot(name, caption, figure, folded)

    yield (
        "The L2 sensitivity is the change in a dataset's χ² when a PDF rises by its uncertainty. "
        "Where it is negative, the dataset wants more of that PDF. Datasets of opposite signs pull "
        "against each other."
    )
    first = [finding.name for finding in result.findings[:DETAILED]]
    yield plot("l2_by_dataset", "The first datasets of the ranking.", first, "l2")
    caption = f"For each flavour, the {CURVES} datasets that pull on it most."
    yield plot("l2_by_flavour", caption, FITTED_PARTONS, "l2")
    caption = "The sensitivity Σ|S| tells which PDFs a dataset constrains, whichever way it pulls."
    yield plot("sensitivity", caption, first, "sensitivity", "Which PDFs they constrain")
