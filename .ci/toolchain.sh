# Sourced by the scripts that build std. If the active toolchain has no rust-src, this installs a
# matching pair from conda-forge with micromamba, and puts it on the path.
export RUSTC_BOOTSTRAP=1
if [ ! -d "$(rustc --print sysroot)/lib/rustlib/src" ]; then
    toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/magpool/rust-1.95.0
    [ -d "$toolchain/lib/rustlib/src" ] ||
        micromamba create --quiet --yes --prefix "$toolchain" -c conda-forge rust=1.95.0 rust-src=1.95.0
    export PATH=$toolchain/bin:$PATH
fi
