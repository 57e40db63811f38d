# shellcheck shell=sh
# Every login shell reads this last, the runner's among them. GPU images put CUDA's folders on the library path, where
# their cuDNN gets mixed with the one that PyTorch brings, and the first convolution fails.
LD_LIBRARY_PATH=$(echo "${LD_LIBRARY_PATH-}" | tr : '\n' | grep -vE '^$|/cud(a|nn)[-0-9.]*(/|$)' | paste -sd:)
[ "$LD_LIBRARY_PATH" ] || unset LD_LIBRARY_PATH
