"""SWEEP/report.html: the trials, and each parameter against the objective."""

from typing import Any

from dialaug.corpus.storage import Place
from dialaug.report.pages import write_page

_OBJECTIVES = {"valid_loss": "With all rows", "early_loss": "With a quarter of the rows"}


def write_sweep_report(folder: Place, found: dict[str, Any]) -> None:
    """The two rungs are plotted apart: their losses do not compare, and only the first has every trial."""
    plots = {
        title: {
            key: [(trial["settings"][key], trial[name]) for trial in found["trials"] if trial[name] is not None]
            for key in found["space"]["space"]
        }
        for name, title in _OBJECTIVES.items()
    }
    write_page(folder / "report.html", "sweep.html", title=folder.name, sweep=found, plots=plots)
