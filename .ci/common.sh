# Shared by the scripts in this folder, which source it from the repository root.
# shellcheck shell=bash

unset PYTHONPATH FASTKMEANS_BUILD FASTKMEANS_FLAGS FASTKMEANS_ISA FASTKMEANS_OPENMP
export PIP_DISABLE_PIP_VERSION_CHECK=1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The fastest instruction set that this processor has.
best_instruction_set() {
    case $(g++ -march=native -dM -E -x c++ /dev/null) in
        *__AVX512VNNI__*) echo avx512 ;;
        *__AVX2__*) echo avx2 ;;
        *) echo baseline ;;
    esac
}

step() {
    printf '\n== %s (%d s)\n' "$1" "$SECONDS"
}

# attempt TITLE COMMAND...: a failure is kept for `finish`, so that one run shows them all.
failures=()
attempt() {
    step "$1"
    set +e
    (set -e; "${@:2}")
    local status=$?
    set -e
    ((status == 0)) || failures+=("[$1]")
}

finish() {
    ((${#failures[@]} == 0)) || { step "failed: ${failures[*]}" && exit 1; }
    step "passed"
}
