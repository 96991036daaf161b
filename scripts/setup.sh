# shellcheck shell=bash
# Sourced by the other scripts. It moves to the top of the checkout, and defines how to install what
# is missing and how to build.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

TOOLS_FOLDER=$PWD/.tools
# What every checkout on this machine shares: Python environments, and which checks have passed.
CHECKS_CACHE=${AICF_CHECKS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/aicf-checks}

# aicf refuses plugins that everyone can write to, so the build must not make any.
umask o-w

say() { printf '\n==> %s\n' "$*" >&2; }

has_command() { command -v "$1" >/dev/null; }
has_header() { "${CXX:-c++}" -std=c++20 -E -x c++ - >/dev/null 2>&1 <<<"#if !__has_include(<$1>)
#error
#endif"; }

# Whether what a Debian package provides is here, however it was installed.
has_package() {
  case $1 in
    g++) has_command "${CXX:-c++}" ;;
    g++-mingw-w64-x86-64-posix) has_command x86_64-w64-mingw32-g++-posix ;;
    wine64) has_command wineserver ;;
    ninja-build) has_command ninja ;;
    abigail-tools) has_command abidiff ;;
    python3-venv) python3 -c 'import ensurepip, venv' 2>/dev/null ;;
    python3-dev)
      python3 -c 'import sysconfig; open(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null
      ;;
    doctest-dev) has_header doctest/doctest.h ;;
    libboost-dev) has_header boost/dll/shared_library.hpp ;;
    libclang-rt-dev) compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" >/dev/null ;;
    libcli11-dev) has_header CLI/CLI.hpp ;;
    libfmt-dev) has_header fmt/format.h ;;
    libopenblas-dev) has_header openblas_config.h || has_header openblas/cblas.h ;;
    libtomlplusplus-dev) has_header toml++/toml.h ;;
    libxxhash-dev) has_header xxhash.h ;;
    nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
    *) has_command "$1" ;;
  esac
}

# Installs those of the packages that are missing. Where it cannot, it names them and fails.
install_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  for package; do has_package "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0

  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  if has_command apt-get && has_command "${apt[0]}"; then
    say "Installing ${missing[*]}"
    "${apt[@]}" update >&2 || true # one stale source need not stop the others
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 && return 0
  fi
  echo "These are missing, by their names on Debian and Ubuntu: ${missing[*]}" >&2
  return 1
}

install_build_packages() {
  install_packages g++ cmake ninja-build pkg-config doctest-dev libboost-dev libcli11-dev \
    libfmt-dev libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev || return
  install_packages libopenblas-dev || echo "Going on without OpenBLAS and the blas plugin." >&2
}

# make_environment LINK REQUIREMENTS: a link to a virtual environment with just those requirements.
make_environment() {
  install_packages git python3 python3-venv
  local folder
  folder=$CHECKS_CACHE/environments/$(basename "$1" | tr -d .)
  if ! cmp -s "$2" "$folder/requirements.txt"; then
    say "Installing $2 in $folder"
    python3 -m venv --clear "$folder" || return
    "$folder/bin/pip" install -q --disable-pip-version-check --no-compile -r "$2" || return
    cp "$2" "$folder/requirements.txt"
  fi
  [[ $1 -ef $folder ]] || { rm -rf "$1" && ln -s "$folder" "$1"; }
}

# Links the headers that the cudnn plugin needs as .cudnn-frontend, if there is a CUDA toolkit.
install_cudnn_frontend() {
  has_command nvcc || [[ -x ${CUDA_HOME:-/usr/local/cuda}/bin/nvcc ]] || return 0
  make_environment "$PWD/.cudnn-frontend" plugins/cudnn/requirements.txt
}

# Builds that are configured from now on compile through ccache, wherever the checkout lies.
use_compiler_cache() {
  install_packages ccache
  export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  export CMAKE_{C,CXX,CUDA}_COMPILER_LAUNCHER=ccache
}

# Puts the pinned linters, and a Python with NumPy, first on the PATH.
use_tools() {
  make_environment "$TOOLS_FOLDER" scripts/requirements.txt
  PATH=$TOOLS_FOLDER/bin:$PATH
}

# build_folder PRESET
build_folder() { if [[ $1 == release ]]; then echo build; else echo "build-$1"; fi; }

# configure PRESET [CMAKE OPTION...]
configure() { cmake --preset "$@" >&2; }

# build PRESET [CMAKE --build OPTION...]
build() {
  say "Building in $(build_folder "$1")/"
  configure "$1" && cmake --build --preset "$@" >&2
}
