site_name: ease-native
site_description: The EASE recommender as a native Python extension
# Pages link to .html files, so that the built site also works from a folder, without a server.
use_directory_urls: false
exclude_docs: scripts/

# docs/scripts/navigation.py adds the API reference, and puts any page that is not listed here at
# the end of "How to".
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - guide.md
      - accuracy.md
      - command-line.md
      - reading-files.md
      - updating.md
      - large-catalogues.md
      - dask.md
      - frameworks.md
      - report.md
      - nightly.md
      - serving.md
      - sql.md
      - production.md
  - Background:
      - performance.md
      - benchmarks.md
      - Input formats: file-formats.md
      - Saved models: file-format.md
      - architecture.md

hooks:
  - docs/scripts/navigation.py

validation:
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false  # The site loads nothing from other servers.
  features:
    - navigation.footer
    - navigation.sections

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            # A docstring may describe the keywords that its `**options: Unpack[...]` stands for.
            docstring_options: {warn_unknown_params: false}
            docstring_section_style: list
            extensions: [docs/scripts/declared_parameters.py]
            filters: ["!^_", "^__call__$"]
            group_by_category: false
            inherited_members: true
            members_order: alphabetical
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
