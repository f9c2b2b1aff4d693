# Sourced by the other scripts: Debian's names for what each needs, and how to install it.

build_packages=(g++ meson ninja-build pkg-config libhwy-dev libfmt-dev nlohmann-json3-dev
  libxxhash-dev libeigen3-dev zlib1g-dev libprotozero-dev libutf8proc-dev
  libpcre2-dev libcurl4-openssl-dev libmd-dev libjpeg-dev libpng-dev libwebp-dev libyaml-cpp-dev
  libcli11-dev libsndfile1-dev dataset-fashion-mnist)
test_packages=("${build_packages[@]}" doctest-dev libdnnl-dev libopenmpi-dev openmpi-bin ccache
  libdlpack-dev locales)

# With these, ccache serves files that use a precompiled header, and one build folder from another.
export CCACHE_BASEDIR=$PWD
export CCACHE_SLOPPINESS=pch_defines,time_macros

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This system has no apt. If the next step fails, install its equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing: ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# configure FOLDER [MESON OPTIONS]. It starts afresh when the options change, since Meson remembers
# which libraries it did not find.
configure() {
  local folder=$1 wipe=()
  shift
  if [[ -f $folder/build.ninja ]]; then
    [[ $(cat "$folder/.options" 2>/dev/null) != "$*" ]] || return 0
    wipe=(--wipe)
  fi
  meson setup "${wipe[@]}" "$folder" "$@" >&2
  echo "$*" >"$folder/.options"
}

# build-sanitize/: clang with AddressSanitizer and UndefinedBehaviorSanitizer, for tests and fuzzing.
# The AVX-512 kernels have the same source as the others, and are left out to save time.
configure_sanitized() {
  install_packages "${test_packages[@]}" clang-19 llvm-19 libclang-rt-19-dev libomp-19-dev mold
  CC=clang-19 CXX=clang++-19 CXX_LD=mold configure build-sanitize -Dwerror=true \
    -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=0 -Dfuzzers=true \
    -Dcpp_args='-fno-sanitize-recover=all -Wno-pass-failed' -Davx512=false
}
