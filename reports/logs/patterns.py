"""Searching a large text for many patterns at once."""

import itertools
import re


def any_of(*patterns: str) -> re.Pattern[str]:
    """Each pattern starts with a literal character. Grouped by it, they are searched several times faster."""

    def first(pattern: str) -> str:
        return pattern[:2] if pattern[0] == "\\" else pattern[0]

    groups = itertools.groupby(sorted(patterns), first)
    branches = (f"{start}(?:{'|'.join(one[len(start) :] for one in group)})" for start, group in groups)
    return re.compile("|".join(branches), re.MULTILINE)
