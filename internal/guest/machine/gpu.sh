# shellcheck shell=bash
# A part of boot.sh.

# GPUs that are joined by NVSwitch answer nvidia-smi before Fabric Manager is up, while CUDA still fails with
# error 802, as can one such GPU alone. Other machines never give that error, so they never wait. Fabric Manager
# itself can fail if it starts before the GPUs are ready, so each try starts it again.
fabric_ready() {
    [[ $(/usr/bin/python3 -c 'import ctypes;print(ctypes.CDLL("libcuda.so.1").cuInit(0))') == 802 ]] || return 0
    echo "CUDA error 802: these GPUs need nvidia-fabricmanager"
    systemctl start --no-block nvidia-fabricmanager
    return 1
}

stage gpu
/usr/bin/python3 /opt/runnerctl/gpu.py "$GPUS" $((BOOT_TIMEOUT / 3))
retry $((BOOT_TIMEOUT / 3)) fabric_ready
