# What tools/check-install and tools/check-release share. Source it, from a script with `set -e`.
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# use_install PREFIX_OR_BUILD: sets `prefix`, and points pkg-config at it. A build is installed
# into a temporary folder first.
use_install() {
  prefix=$(realpath "$1")
  if [[ -f $prefix/build.ninja ]]; then
    meson install -C "$prefix" --quiet --destdir "$work/staged"
    prefix=$work/prefix
    mv "$(dirname "$(find "$work/staged" -type d -name include -print -quit)")" "$prefix"
    find "$prefix" -name '*.pc' -exec sed -i "s|^prefix=.*|prefix=$prefix|" {} +
  fi
  local found
  found=$(find "$prefix" -name stretto.pc -print -quit)
  [[ -n $found ]] || { echo "$1 is neither a build nor an install of Stretto" >&2 && exit 2; }
  export PKG_CONFIG_PATH=${found%/*}
}

# The commits of the releases that tests/fixtures/record_release.py has recorded.
releases() { cat "$root"/tests/fixtures/release-*/commit; }

# Every header that some release installed, as users include it.
released_headers() {
  local commit
  for commit in $(releases); do git -C "$root" ls-tree -r --name-only "$commit" || return; done |
    sed -nE 's|^(.*/)?include/(stretto/.*\.h)$|\2|p' | sort -u
}

# Compiles each header on standard input by itself. The SIMD headers work only inside Highway's
# foreach_target.h, so examples/own_op.cpp checks those.
compile_alone() {
  local header
  while read -r header; do
    [[ -f $prefix/include/$header ]] || { echo "$header is no longer installed" >&2 && return 1; }
    grep -qE '#include [<"](hwy/|stretto/.*simd)' "$prefix/include/$header" || echo "$header"
  done | xargs -r -P "$(nproc)" -I HEADER \
    g++ -std=c++20 -fsyntax-only -Wall -Wextra -Werror $(pkg-config --cflags stretto) \
    -include HEADER -x c++ /dev/null
}
