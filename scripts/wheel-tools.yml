# What scripts/wheel.sh builds with. It chooses the version of CUDA.
channels: [conda-forge]
dependencies:
  - sysroot_linux-64=2.28
  - gxx_impl_linux-64=12.4
  - cmake
  - ninja
  - python=3.12
  - pip
  - cuda-nvcc-impl
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcudnn-dev=9
  - cli11=2.3.2
  - fmt=9.1.0
  - libboost-headers=1.82.0
  - nlohmann_json=3.11.2
  - tomlplusplus=3.3.0
  - xxhash=0.8.2
  - pip:
      - auditwheel==6.8.2
      - nanobind==3.1.0
      - scikit-build-core==1.2.1
