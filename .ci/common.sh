# Sourced by the scripts beside it.

# Builds with the given cargo arguments, and prints the path of each executable.
executables() {
    cargo build --locked --message-format=json-render-diagnostics "$@" |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}

# Puts the pinned ptxas, nvcc, CUTLASS and Triton in target/tools/compilers, unless they are there.
install_compilers() {
    local pins=tests/foreign/requirements.txt folder=target/tools/compilers
    cmp --silent "$pins" "$folder/requirements.txt" && return
    rm -rf "$folder"
    python3 -m pip install --quiet --no-deps --target "$folder" --requirement "$pins"
    cp "$pins" "$folder"
}
