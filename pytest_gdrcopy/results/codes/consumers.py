"""The programs that rely on GDRCopy."""

from pytest_gdrcopy.results.findings import Code, Spec


class ConsumerCode(Code):
    CONSUMER_UNUSABLE = Spec(
        "consumer-unusable",
        "info",
        "a program that relies on GDRCopy will not use it here",
        "# If it aborts on dma-buf, load gdrdrv. If it needs a newer release, upgrade. If it finds no library,\n"
        "# install libgdrapi's development package for libgdrapi.so, or put its folder on the loader's path:\n"
        "export LD_LIBRARY_PATH=/usr/local/lib:$LD_LIBRARY_PATH",
    )
