# Shared by the scripts in this folder, which source it from the repository root.
# shellcheck shell=bash disable=SC2034

unset PYTHONPATH FASTKMEANS_BUILD FASTKMEANS_FLAGS FASTKMEANS_ISA FASTKMEANS_OPENMP
export PIP_DISABLE_PIP_VERSION_CHECK=1

work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT

# Cython gives every variable its function's scope, and tracking scopes would keep each vector out of registers.
SANITIZERS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-sanitize-address-use-after-scope"

# The tests whose outcome depends on how the kernels were compiled.
KERNEL_TESTS=(tests --ignore-glob='*/test_'{docs,process,import,storage,plot,example,sklearn,upstream}'*')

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

# Copies the checkout, without its build products, to $work/NAME.
copy_checkout() {
    mkdir "$work/$1"
    git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$work/$1"
}

# Builds a copy in place, as the FASTKMEANS_ variables and the compiler's say.
build_copy() {
    copy_checkout "$1"
    (cd "$work/$1" && python setup.py --quiet build_ext --inplace) >"$work/$1.log" 2>&1 ||
        { cat "$work/$1.log" && false; }
}
