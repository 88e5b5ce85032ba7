site_name: cpmkit
site_description: Connectome-based predictive modelling
# Pages link to each other's files, so the built manual also opens from disk.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - toc:
      permalink: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Overview: index.md
  - Guide:
      - first-study.md
      - inputs.md
      - phenotypes.md
      - data.md
      - damaged-subjects.md
      - atlases.md
      - confounds.md
      - features-and-models.md
      - classes-and-survival.md
      - report.md
      - comparing.md
      - many-targets.md
      - external-validation.md
      - scikit-learn.md
      - large-studies.md
      - simulation.md
      - other-tools.md
  - Method and evidence:
      - method.md
      - weighted-models.md
      - audit.md
      - pitfalls.md
      - calibration.md
      - intervals.md
      - performance.md
  - Reference:
      - commands.md
      - options.md
      - api.md
      - outputs.md
  - Contributing:
      - architecture.md
