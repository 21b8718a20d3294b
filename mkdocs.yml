site_name: tabgate
docs_dir: docs
site_dir: build/site
use_directory_urls: false
hooks: [docs/site_files.py]
plugins: [search]
# The site loads nothing from another host.
theme: { name: readthedocs, highlightjs: false, navigation_depth: 3 }

# With --strict, a broken link or a page that is not listed below fails the build.
validation: { omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn }
not_in_nav: |
  /reports/example/*.md

nav:
  - Start:
      - Overview: README.md
      - Tutorial: docs/tutorial.md
      - Glossary: docs/glossary.md
  - Guides:
      - docs/own-tables.md
      - docs/models.md
      - docs/api.md
      - docs/servers.md
      - docs/prompts.md
      - docs/gate.md
      - docs/saved-models.md
      - docs/predictions.md
      - docs/release.md
      - docs/results.md
      - docs/python.md
      - docs/scaling.md
      - docs/extending.md
  - Studies:
      - docs/llmtabbench.md
      - docs/feature-shift.md
      - docs/tabllm.md
      - docs/diagnostics.md
  - Reference:
      - docs/reference/command-line.md
      - docs/reference/settings.md
      - docs/reference/python-api.md
      - docs/statistics.md
      - docs/reference/running.md
      - docs/reference/tables.md
      - docs/reference/prompts.md
      - docs/reference/models.md
      - docs/reference/apis.md
      - docs/reference/gate.md
      - docs/reference/results.md
      - docs/reference/studies.md
      - docs/reference/study-api.md
  - Project:
      - docs/evidence.md
      - docs/performance.md
      - docs/architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
