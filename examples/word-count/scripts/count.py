"""Prints the most common words of a text file."""

import re
import sys
from collections import Counter
from pathlib import Path

words = re.findall(r"\w+", Path(sys.argv[1]).read_text(encoding="utf-8").lower())
for word, count in Counter(words).most_common(10):
    print(count, word)
