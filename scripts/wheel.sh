#!/usr/bin/env bash
# Builds a wheel for CPython 3.12 and later, on any x86-64 Linux with glibc 2.28 or later. It needs
# micromamba, which fetches the compilers and the headers from conda-forge.
#
#   scripts/wheel.sh CUDA   such as 12.8 or 13.0: that of the PyTorch which it will run beside
#
# The wheel goes to dist/cuda-CUDA/. The tools and the build stay in build-wheel-CUDA/.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

if [[ ! $* =~ ^[0-9]+\.[0-9]+$ ]]; then
  sed -n '2,/^[^#]/s/^# \?//p' scripts/wheel.sh
  [[ $* == -h || $* == --help ]] || exit 2
  exit
fi
cuda=$1
work=$PWD/build-wheel-$cuda
tools=$work/tools

# fetch FOLDER [MICROMAMBA OPTION...]
fetch() { micromamba create --quiet --yes --override-channels -c conda-forge --prefix "$@"; }

install_tools() {
  has_command micromamba || {
    echo "micromamba is missing. See https://mamba.readthedocs.io for how to install it." >&2
    return 1
  }
  say "Installing the tools in $tools"
  rm -rf "$work"
  fetch "$tools" --file scripts/wheel-tools.yml "cuda-version=$cuda"
  "$tools/bin/python" -m pip install --quiet -r plugins/cudnn/requirements.txt
  # Or else this compiler would write its own folder into every library.
  sed -i 's/%{!static:-rpath [^}]*}//' "$tools"/lib/gcc/*/*/specs

  # The binaries pass streams and exceptions to one another, so they must share one libstdc++: the
  # system's, which may be as old as GCC 7's. Only what that one lacks is linked statically.
  fetch "$work/oldest" --no-deps libstdcxx-ng=7.5.0
  mkdir "$work/link"
  echo "INPUT(\"$work/oldest/lib/libstdc++.so.6\" newer.a)" >"$work/link/libstdc++.so"
  # exception_ptr's call of __terminate would give each binary a terminate handler of its own.
  "$tools/bin/x86_64-conda-linux-gnu-objcopy" "$tools"/lib/gcc/*/*/libstdc++.a "$work/link/newer.a" \
    --redefine-sym _ZN10__cxxabiv111__terminateEPFvvE=_ZSt9terminatev

  "$tools/bin/python" scripts/wheel_notices.py "$work/notices"
  cat "${recipe[@]}" >"$work/recipe"
}

recipe=(scripts/wheel-tools.yml scripts/wheel_notices.py plugins/cudnn/requirements.txt)
cat "${recipe[@]}" | cmp -s - "$work/recipe" || install_tools

if has_command ccache; then use_compiler_cache; fi
PATH=$tools/bin:$PATH
export CC=$tools/bin/x86_64-conda-linux-gnu-gcc CXX=$tools/bin/x86_64-conda-linux-gnu-g++
export CUDACXX=$tools/bin/nvcc CUDAHOSTCXX=$CXX
export LDFLAGS="-L$work/link -Wl,--exclude-libs,newer.a"
unset CFLAGS CXXFLAGS CUDAFLAGS # a -march=native there would tie the wheel to this machine

say "Building in $work/cmake"
rm -rf "$work/unrepaired"
python -m pip wheel --verbose --no-build-isolation --no-deps --wheel-dir "$work/unrepaired" . \
  -Cbuild-dir="$work/cmake" -Cbuild.tool-args=-k0 -Cwheel.py-api=cp312 \
  -Cwheel.force-include."build-wheel-$cuda/notices"='${SKBUILD_METADATA_DIR}/licenses/bundled' \
  -Ccmake.define.CMAKE_PREFIX_PATH="$tools" \
  -Ccmake.define.AICF_BLAS=OFF -Ccmake.define.AICF_CUDA_LIBRARY_DIRS=

# Without a patcher it fails if a binary needs a library from outside manylinux, such as cuBLAS,
# where it would else copy that library in and change the plugin's hash.
auditwheel repair --patcher none --plat manylinux_2_28_x86_64 --only-plat \
  --wheel-dir "dist/cuda-$cuda" "$work"/unrepaired/*.whl
