# `./dev docs` builds the site. hooks.py adds the pages that are not in docs/, and the navigation.
site_name: Coterie
docs_dir: ../../docs
site_dir: ../../build/site
use_directory_urls: false
hooks: [hooks.py]
watch: [../../README.md, ../../CHANGELOG.md, ../../c_api, ../../clients/python]

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  # The site loads nothing from other hosts.
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [style.css]

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # Gives headings the anchors that they have on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      # Names such as Communicator_AllReduce are also found by their parts.
      separator: '[\s\-_.,:()]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [../../clients/python]
          options:
            allow_inspection: false
            extensions: [stub_docstrings.py]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
