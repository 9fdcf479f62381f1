"""Fill a template. Every value is escaped, and the page's own policy lets it load nothing."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dialaug.corpus.storage import Place, write_text
from dialaug.report import charts

_TEMPLATES = Environment(
    loader=PackageLoader("dialaug.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(lines=charts.lines, dots=charts.dots, ranges=charts.ranges)
_TEMPLATES.filters.update(
    count="{:,}".format,
    share="{:.0%}".format,
    fixed=lambda value, digits=2: f"{value:.{digits}f}" if isinstance(value, int | float) else "–",
    signed=lambda value, digits=2: f"{value:+.{digits}f}" if isinstance(value, int | float) else "–",
)


def write_page(path: Place, template: str, **values: Any) -> None:
    write_text(path, _TEMPLATES.get_template(template).render(values))
