site_name: bernhf
use_directory_urls: false  # so that the built pages open from disk
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, CONTRIBUTING.md, src]

nav:
  - Start:
      - bernhf: index.md
      - Tutorial: tutorial.md
      - coming-from.md
  - Workspaces: [format.md, building.md, patching.md, likelihood.md]
  - Statistics: [order-selection.md, inference.md, toys.md, unbinned.md, review.md, envelope.md]
  - Analyses: [search.md, measurement.md]
  - Results: [report.md, publishing.md, compiler.md, hs3.md]
  - Reference:
      - Commands: reference.md
      - api.md
      - api-plot.md
      - changelog.md
  - Development: [contributing.md, architecture.md, benchmarks.md]

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network; Pygments colours the code instead
extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight: {noclasses: true, pygments_style: friendly}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/runtime_values.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_signature_annotations: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
