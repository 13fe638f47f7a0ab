"""The programs that rely on GDRCopy."""

from pytest_gdrcopy.results.findings import Code, Spec

_SEE_THE_DOCTOR = "pytest-gdrcopy doctor --gdr-consumers=NAME  # says what stops it, and what to do"


class ConsumerCode(Code):
    """On a node, the remedy is the one for what stops the program there."""

    CONSUMER_UNUSABLE = Spec(
        "consumer-unusable", "info", "a program that relies on GDRCopy will not use it here", _SEE_THE_DOCTOR
    )
    CONSUMER_ABORTS = Spec(
        "consumer-aborts",
        "warning",
        "an installed program will abort when it uses GDRCopy",
        _SEE_THE_DOCTOR,
        impact="API",
        consequence="A job dies as soon as that program turns to GDRCopy",
        in_verdict=True,
    )
    CONSUMER_FAILS = Spec(
        "consumer-fails",
        "error",
        "a required program cannot use GDRCopy",
        _SEE_THE_DOCTOR,
        impact="API",
        consequence="Its jobs abort, or run without GDRCopy",
    )
    CONSUMER_SEARCH_UNFINISHED = Spec(
        "consumer-search-unfinished",
        "inconclusive",
        "the search for installed consumers did not finish",
        "# Correct or narrow --gdr-scan, or take slow file systems off LD_LIBRARY_PATH, or allow more time:\n"
        "pytest-gdrcopy doctor --gdr-consumers=all --gdr-timeout=300",
    )
