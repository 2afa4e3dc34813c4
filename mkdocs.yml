site_name: Skiff
site_dir: build/site
use_directory_urls: false  # so that the site also works from disk

theme:
  name: readthedocs
  highlightjs: false  # it comes from the network, so Pygments highlights instead

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - tools/docs_links.py

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [tools/docs_docstrings.py]
            filters: ["!^_", "^__call__$"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Tutorial:
      - tutorial/one-process.md
      - tutorial/two-processes.md
      - tutorial/two-machines.md
      - tutorial/gpu.md
  - How-to:
      - how-to/install.md
      - how-to/windows.md
      - how-to/posting.md
      - how-to/batches.md
      - how-to/closing.md
      - how-to/asyncio.md
      - how-to/processes.md
      - how-to/pytorch.md
      - how-to/devices.md
      - how-to/streams.md
      - how-to/kernels.md
      - how-to/chains.md
      - how-to/daemon.md
      - how-to/services.md
      - how-to/groups.md
      - how-to/clusters.md
      - how-to/deploying.md
      - how-to/scif.md
      - how-to/scif-gateway.md
      - how-to/opencl.md
      - how-to/plugins.md
      - how-to/troubleshooting.md
  - Reference:
      - Python:
          - reference/python.md
          - reference/python-connections.md
          - reference/python-windows.md
          - reference/python-kernels.md
          - reference/python-groups.md
          - reference/python-services.md
          - reference/python-installation.md
          - reference/python-exceptions.md
      - reference/kernel-language.md
      - reference/c-api.md
      - reference/cli.md
      - reference/settings.md
      - reference/transports.md
      - reference/security.md
      - reference/scif-differences.md
      - reference/performance.md
      - reference/benchmarks.md
  - Internals:
      - architecture.md
      - internals/protocol.md
      - internals/groups.md
      - internals/scif.md
      - internals/opencl.md
      - internals/testing.md
