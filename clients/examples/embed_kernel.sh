#!/bin/sh
# Usage: embed_kernel.sh EMBED SYMBOL OUTPUT NVCC [ARGUMENT...]. Compiles a fatbin, and has
# EMBED write it to OUTPUT as C source. One script, since Meson 1.0 cannot chain generators.
set -eu
embed=$1 symbol=$2 output=$3
shift 3
"$@" -MD -MF "$output.d" -MT "$output" -o "$output.fatbin"
"$embed" "$symbol" "$output.fatbin" >"$output"
