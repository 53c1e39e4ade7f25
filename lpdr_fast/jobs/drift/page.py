"""Fills a page's template. Jinja escapes every value that goes into it."""

import os
from functools import cache
from typing import Any

from ...files import replacing
from ...plots.profiles import lay_out_bars, lay_out_histogram
from .wording import percent


@cache
def _environment(package: str) -> Any:
    """It finds the package's own templates, and those of the drift report."""
    try:
        import jinja2
    except ImportError as error:
        raise ImportError("the page needs Jinja2: install the extra lpdr-fast[report]") from error

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(own) for own in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "histogram": lay_out_histogram,
        "bars": lay_out_bars,
    }
    return environment


def write_page(
    package: str, template: str, path: str | os.PathLike[str] | None, **facts: Any
) -> str:
    """The page, which is also written to `path` if there is one."""
    page = _environment(package).get_template(template).render(**facts)
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
    return page
