"""One run of gdrcopy_sanity: Check's output until 2.3, upstream's own since, each with or without -v."""

import re
from collections import Counter

from .figures import MIXED_UP
from .lines import Line
from .runs import LoggedRun, Result, TestOutcome

_COUNT = r"([0-9]{1,3})"  # there are a few dozen tests
_SIGN = re.compile(
    r"&&&& (?:RUNNING|PASSED|FAILED|WAIVED)|Total: ?[0-9]+\W+Passed|List of (?:passed|failed|waived) tests"
    r"|^Total: [0-9]+,(?: P[a-z]*)?$|Running suite\(s\): Sanity|%: Checks: [0-9]|sanity\.cpp:[0-9]+:[PFE]:"
)
_BANNER = "Running suite(s): Sanity"
_PROGRESS = re.compile(r"(?:.* |.*[a-z.!])?&&&& (RUNNING|PASSED|FAILED|WAIVED) (\w+)")  # some messages lack a newline
_SUMMARY = re.compile(rf"Total: {_COUNT}, Passed: {_COUNT}, Failed: {_COUNT}, Waived: {_COUNT}")
_LIST = re.compile(r"List of (passed|failed|waived) tests:")
_NAME = re.compile(r"[a-z][a-z0-9]*(?:_[a-z0-9]+)+")
_CHECK_SUMMARY = re.compile(rf"[0-9]+%: Checks: {_COUNT}, Failures: {_COUNT}, Errors: {_COUNT}")
_CHECK_RESULT = re.compile(r"\S*sanity\.cpp:[0-9]+:([PFE]):[^:]+:(\w+):[0-9]+: ?(.*)")
_OUTCOMES: dict[str, TestOutcome] = {"p": "passed", "f": "failed", "e": "failed", "w": "not_applicable"}
_MESSAGES = {"passed": "", "failed": "it failed", "not_applicable": "upstream waived it"}


class SanityReader:
    tool = "gdrcopy_sanity"

    def __init__(self, start: Line) -> None:
        self.run = LoggedRun(start, self.tool)
        self._results: dict[str, Result] = {}
        self._counts: Counter[TestOutcome] | None = None
        self._summary = self._last = start
        self._from_check = False
        self._running: str | None = None
        self._output: list[str] = []
        self._listing: TestOutcome | None = None
        self._listed = 0

    @property
    def ended(self) -> bool:
        return self._counts is not None

    @staticmethod
    def recognizes(line: Line) -> bool:
        return bool(_SIGN.search(line.text))

    def claims(self, line: Line) -> bool:
        """Whether a line that is not recognized by itself is still part of this run."""
        if self._listing and self._counts and self._listed < self._counts[self._listing]:
            return bool(_NAME.fullmatch(line.text))
        return self._running is not None

    def is_over_at(self, line: Line) -> bool:
        """Whether this recognized line belongs to the next run."""
        if self.ended:
            return not (_LIST.fullmatch(line.text) or _CHECK_RESULT.fullmatch(line.text))
        progress = _PROGRESS.fullmatch(line.text)
        again = progress and progress[1] == "RUNNING" and progress[2] in (*self._results, self._running)
        return bool(again) or line.text == _BANNER

    def read(self, line: Line) -> None:
        self._last, text = line, line.text
        if match := _PROGRESS.fullmatch(text):
            self._progress(line, match[1], match[2])
        elif match := _SUMMARY.fullmatch(text):
            self._summarize(line, *map(int, match.groups()))
        elif match := _CHECK_SUMMARY.fullmatch(text):
            total, failed = int(match[1]), int(match[2]) + int(match[3])
            self._from_check = True
            self._summarize(line, total, max(total - failed, 0), failed, 0)
        elif match := _CHECK_RESULT.fullmatch(text):
            self._record(line, match[2], _OUTCOMES[match[1].lower()], match[3])
        elif match := _LIST.fullmatch(text):
            self._listing, self._listed = _OUTCOMES[match[1][0]], 0
            if not self._counts or not self._counts[self._listing]:
                raise line.error(f"no summary above counts any {match[1]} test: {MIXED_UP}")
        elif self.recognizes(line) and text != _BANNER and not line.unterminated:
            raise line.error(f"a damaged line of upstream's output, or one with an unknown prefix: {text!r}")
        elif self._listing and _NAME.fullmatch(text):
            self._listed += 1
            self._record(line, text, self._listing)
        else:
            self._output.append(text)

    def finish(self) -> LoggedRun:
        run = self.run
        run.results = list(self._results.values())
        if self._counts is None:
            run.cut = (
                f"{self._last.where}: the {run.tool} run from line {run.start.number} stops here, before its "
                "summary: the log is cut short, the tool hung or was killed, or -s left the summary out"
            )
            return run
        unnamed = self._counts.copy()
        unnamed.subtract(result.outcome for result in run.results)
        if self._from_check:  # Check counts a waived test as passed
            unnamed["passed"] += unnamed.pop("not_applicable", 0)
        if min(unnamed.values()) < 0:
            raise self._summary.error(f"this summary disagrees with the tests that are named: {MIXED_UP}")
        where = self._summary.where
        for outcome, number in unnamed.items():
            # Upstream counts the tests that passed, and names only the others.
            message = "" if outcome == "passed" else f"{where}: {_MESSAGES[outcome]}"
            run.results += [Result(f"unnamed[{outcome}{n + 1}]", outcome, message) for n in range(number)]
            if number and outcome != "passed":
                word = "failed" if outcome == "failed" else "waived"
                run.gaps.append(f"{where}: names of {word} tests are missing: {number}")
        return run

    def _progress(self, line: Line, word: str, name: str) -> None:
        if word == "RUNNING":
            self._running, self._output = name, []
        else:
            self._record(line, name, _OUTCOMES[word[0].lower()], self._output[-1] if self._output else "")
            self._running, self._output = None, []

    def _summarize(self, line: Line, total: int, passed: int, failed: int, waived: int) -> None:
        if total != passed + failed + waived:
            raise line.error(f"the counts do not add up to {total}: the line is damaged or cut short")
        self._counts = Counter({"passed": passed, "failed": failed, "not_applicable": waived})
        self._summary, self._running, self._output = line, None, []

    def _record(self, line: Line, name: str, outcome: TestOutcome, cause: str = "") -> None:
        """A test can be named twice, as it runs and under the summary. A failure outranks the rest."""
        earlier = self._results.get(name)
        if earlier and (earlier.outcome == "failed" or outcome != "failed"):
            return
        message = "" if outcome == "passed" else f"{line.where}: {cause or _MESSAGES[outcome]}"
        details = "\n".join(self._output[-50:]) if outcome == "failed" else ""
        self._results[name] = Result(name, outcome, message, details)
