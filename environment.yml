name: cutoff-study
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - nodejs=24
  - jupyterlab>=4.2
  - ipykernel>=6.29
  - ipywidgets>=8.1
  - papermill>=2.7,<3
  - nbconvert>=7.17,<8
  - pandas>=2.2
  - matplotlib-base>=3.9
  - aiohttp>=3.11
