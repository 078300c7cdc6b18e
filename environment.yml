# From the project's root:  micromamba create -f environment.yml  (or conda env create -f environment.yml)
name: scenescore
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - boto3
  - cloudpickle>=3
  - cryptography>=43
  - dask-core>=2025.1
  - dask-jobqueue>=0.9
  - defusedxml>=0.7
  - distributed>=2025.1
  - geopandas-base>=1.0
  - jinja2>=3.1
  - libgdal-jp2openjpeg
  - locket>=1.0
  - matplotlib-base>=3.9
  - msgspec>=0.19
  - netcdf4>=1.7
  - numba>=0.61
  - numpy>=2.0
  - pip
  - pyarrow>=17
  - pydantic>=2.9
  - pyogrio>=0.12
  - pyproj>=3.7
  - pyyaml>=6
  - rasterio>=1.4
  - rich>=13
  - rioxarray>=0.18
  - shapely>=2.1
  - typer>=0.15
  - xarray>=2025.1
  - zarr>=3
  - pip:
      - .
