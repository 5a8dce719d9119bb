"""What a service holds, and the rules for whether that has grown."""

import os
import re
from contextlib import suppress
from itertools import combinations, pairwise
from statistics import median

from jails import Family, read
from storage import Store

KIB = 1024
# A count must come back exactly. A size, in KiB, may grow by this much over the judged rests.
ALLOWANCES = {
    "service heap": 64,
    "service RSS": 16 * KIB,
    "controller RSS": 256,
    "zygote RSS": 256,
    "state folder": 2 * KIB,
}


def folder_kib(folder):
    total = 0
    for path, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.stat(f"{path}/{name}").st_size
    return total // KIB


class Gauges:
    def __init__(self, service, cgroup):
        self.service, self.cgroup, self.store = service, cgroup, Store(service.state)
        family = Family(service)
        (zygote,) = family.zygotes()
        self.watched = {
            "service": family.service,
            "controller": family.controller,
            "zygote": zygote,
        }

    def counts(self):
        found = {}
        for name, process in self.watched.items():
            assert process.alive, f"the {name} has ended"
            found[f"{name} descriptors"] = len(os.listdir(f"/proc/{process.pid}/fd"))
            found[f"{name} threads"] = int(process.status["Threads"][0])
        groups = [path for folder in self.cgroup.folders for path, _, _ in os.walk(folder)]
        pids = set()
        for group in groups:
            with suppress(OSError):
                pids.update(read(f"{group}/cgroup.procs").split())
        found["processes"] = len(pids)
        found["cgroups"] = len(groups)
        found["mounts"] = sum(p.read("mounts").count("\n") for p in self.watched.values())
        tables = self.store.sql("SELECT name FROM sqlite_master WHERE type = 'table'")
        rows = " + ".join(f"(SELECT count(*) FROM {name})" for (name,) in tables)
        found["records"] = self.store.sql(f"SELECT {rows}")[0][0]
        found["blobs"] = len(self.store.blobs())
        return found

    def sizes(self):
        """RSS leaves out the pages of files, which come and go as the kernel sees fit."""
        found = {f"{name} RSS": int(p.status["RssAnon"][0]) for name, p in self.watched.items()}
        metrics = self.service.request("GET", "/metrics").body
        found["service heap"] = int(re.search(rb"\nberth_heap_bytes (\d+)", metrics)[1]) // KIB
        found["state folder"] = folder_kib(self.service.state)
        return found


def growth(sizes):
    """From the first to the last, by the smaller of two medians: that of the slopes between any two
    rests, and that of the steps. A leak raises both. Noise leaves the first alone, and a cache that
    fills or a new peak of threads, which happen in few rounds, the second."""
    slopes = [(b - a) / (j - i) for (i, a), (j, b) in combinations(enumerate(sizes), 2)]
    steps = [b - a for a, b in pairwise(sizes)]
    return round(min(median(slopes), median(steps)) * len(steps))
