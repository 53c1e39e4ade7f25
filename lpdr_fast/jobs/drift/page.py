"""Fills the page's template. Jinja escapes every value that goes into it."""

from functools import cache
from typing import Any

from ...plots.profiles import Profile, lay_out_bars, lay_out_histogram
from .wording import percent


@cache
def _template() -> Any:
    try:
        import jinja2
    except ImportError as error:
        raise ImportError("the page needs Jinja2: install the extra lpdr-fast[report]") from error

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment.get_template("report.html")


def render_page(profiles: dict[Any, Profile], **facts: Any) -> str:
    pictures = {
        name: (histogram and lay_out_histogram(histogram), bars and lay_out_bars(bars))
        for name, (histogram, bars) in profiles.items()
    }
    return _template().render(pictures=pictures, **facts)
