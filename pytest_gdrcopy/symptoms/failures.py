"""Two ways for a case to fail, beside a plain assertion and a `Defect`."""

from pytest_gdrcopy.results.findings import Code, Defect


class Symptom(AssertionError):
    """From a check that many cases share. It points to `code`, unless the case's `diagnoses` marker knows better."""

    def __init__(self, code: Code, seen: str) -> None:
        super().__init__(code, seen)
        self.code, self.seen = code, seen

    def __str__(self) -> str:
        return self.seen


class ControlFailed(Defect):
    """What had to hold before the case could test its claim does not."""

    def __str__(self) -> str:
        return f"the control failed: {self.evidence}"
