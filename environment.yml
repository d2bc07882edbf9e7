# From this folder: micromamba create --file environment.yml
name: agentcore-repro
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.15
  - pip
  - jupyterlab
  - matplotlib-base
  - pandas
  - uv
  - pip:
      - --editable .[workbook]
