# shellcheck shell=sh
# As on the Deep Learning images, CUDA's folders are on both paths, among others.
export PATH="/usr/local/cuda/bin:/opt/amazon/efa/bin:$PATH"
export LD_LIBRARY_PATH="/opt/amazon/efa/lib:/usr/local/cuda/lib:/usr/local/cuda:/usr/local/cuda-13.2/lib64:/opt/amazon/ofi-nccl/lib:/usr/local/cuda/extras/CUPTI/lib64:$LD_LIBRARY_PATH"
