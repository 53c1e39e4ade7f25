# mkdocs build -f docs/site/mkdocs.yml
site_name: lpdr_fast
docs_dir: ..
site_dir: ../../build/manual
exclude_docs: /site/
use_directory_urls: false  # so that the pages open from a folder, with no server
strict: true
hooks: [source_links.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            inherited_members: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false

nav:
  - index.md
  - tutorial.md
  - api.md
  - tables.md
  - periodic.md
  - command.md
  - Tasks:
      - covariate-shift.md
      - margins.md
      - causal.md
      - drift.md
      - monitoring.md
      - risk-maps.md
      - divergences.md
      - equality.md
      - many.md
      - studies.md
      - dask.md
      - saving.md
      - migrating.md
  - Reference:
      - reference/lpdr_fast.md
      - reference/dask.md
      - reference/sklearn.md
      - reference/study.md
  - Background:
      - method.md
      - limits.md
      - performance.md
      - validation.md
      - architecture.md
