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
      - datacards.md
  - Worked analyses: [search.md, measurement.md, pass-fail.md, yield-ratio.md]
  - Guides:
      - building.md
      - order-selection.md
      - review.md
      - envelope.md
      - inference.md
      - unbinned.md
      - expressions.md
      - patching.md
      - report.md
      - publishing.md
      - clusters.md
  - Method: [likelihood.md, toys.md, compiler.md, hs3.md]
  - Reference:
      - Commands: reference.md
      - format.md
      - roofit.md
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
