"""The built manual holds no source files, so a link to one becomes its text."""

import re
from pathlib import Path


def on_page_markdown(markdown, page, **_):
    def unlinked(link):
        # MkDocs reports the ones that lead nowhere.
        return link[1] if (Path(page.file.abs_src_path).parent / link[2]).exists() else link[0]

    return re.sub(r"\[([^]]+)]\((\.\./[^)]+)\)", unlinked, markdown)
