# Compares the usage figures with a known load on a real GPU, and measures what sampling costs. It needs PyTorch, and
# changes nothing:
#
#     python3 -B test/guest/testdata/usage_on_a_gpu.py
import subprocess
import sys
import threading
import time

sys.path.insert(0, "internal/guest/machine")
import usage

# Holds so many GiB, and keeps the GPU busy for a share of the time, in bursts of uneven length.
LOAD = """
import random, sys, time, torch
gib, share = map(float, sys.argv[1:])
held = torch.empty(int(gib * 2**30), dtype=torch.uint8, device="cuda")
matrix = torch.randn(4096, 4096, device="cuda")
print(flush=True)
while True:
    began = time.monotonic()
    for _ in range(random.randint(5, 40)):
        matrix @ matrix
    torch.cuda.synchronize()
    time.sleep((time.monotonic() - began) * (1 / share - 1))
"""


def measure(title, seconds, *load):
    process = load and subprocess.Popen([sys.executable, "-c", LOAD, *map(str, load)], stdout=subprocess.PIPE)
    if process:
        process.stdout.readline()
    job, spent = usage.Usage(), time.process_time() + usage.cpu_spent() - time.thread_time()
    job.begin("1", 1)

    def repeat(task):
        while time.monotonic() - job.started < seconds:
            task()
            time.sleep(1)

    sampler = threading.Thread(target=repeat, args=[job.sample_gpus])
    sampler.start()
    repeat(lambda: (job.sample_system("."), job.report()))
    sampler.join()
    cost = (time.process_time() + usage.cpu_spent() - time.thread_time() - spent) / seconds
    print(f"{title}: {job.samples} samples in {seconds}s, for {cost:.2%} of a core", *job.report(), sep="\n    ", flush=True)
    if process:
        process.kill()
        process.wait()


measure("idle", 125)
measure("30% busy, holding 8 GiB", 125, 8, 0.3)
measure("always busy, holding 60 GiB", 60, 60, 1)
