# Sourced by the scripts beside it.

# Builds with the given cargo arguments, and prints the path of each executable.
executables() {
    cargo build --locked --message-format=json-render-diagnostics "$@" |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}
