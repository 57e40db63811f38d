# trainer.py NAME SIGNAL SECONDS stands in for a training program. It cannot save if its worker has died, and exits 0
# once it has saved.
import os
import signal
import subprocess
import sys
import time

name, stop, seconds = sys.argv[1:]
signals = []
signal.signal(signal.Signals[stop], lambda *_: signals.append(stop))
worker = subprocess.Popen(["sleep", "infinity"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
os.system(f"tell {name}-training")
while not signals:
    time.sleep(0.5)
print("saving", flush=True)
time.sleep(int(seconds))
if worker.poll() is None:
    os.system(f"tell {name}-saved {len(signals)}")
