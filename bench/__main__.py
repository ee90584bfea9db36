"""Recall quality, speed and throughput beside mem0, then scale. Prints the tables of the docs."""

import os
import platform

from bench import corpus, load, quality, scale, speed

files = corpus.from_command_line(__doc__)
print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
first = next(iter(files.values()))
quality.report(files)
speed.report(first)
load.report(first)
scale.report(files)
