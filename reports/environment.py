"""A node's facts in words, the same in every report."""

from collections import Counter

from pytest_gdrcopy.results.facts import Flavor, NodeFacts

UNKNOWN = "unknown"


def gpu_models(node: NodeFacts) -> str:
    models = Counter(gpu.name for gpu in node.gpus)
    return " + ".join(f"{count} x {name}" for name, count in sorted(models.items())) or "no GPU"


def hardware(node: NodeFacts) -> str:
    return ", ".join(filter(None, [gpu_models(node), node.cpu, node.architecture]))


def behaviour(flavor: Flavor) -> str:
    """What a flavor does, without its versions."""
    keys = ("backend", "mapping_mode", "mapping_type", "platform")
    return ", ".join(getattr(flavor, key) for key in keys if getattr(flavor, key))


def flavor_label(flavor: Flavor) -> str:
    """Flavors with the same label are expected to behave alike."""
    details = {"nvidia_module": "{} module", "library_version": "library {}", "driver_version": "driver {}"}
    words = [
        behaviour(flavor),
        *(form.format(getattr(flavor, key)) for key, form in details.items() if getattr(flavor, key)),
    ]
    name = "" if flavor.name == flavor.backend else f"{flavor.name}: "
    return name + ", ".join(words)


def versions(node: NodeFacts) -> dict[str, str]:
    """The software and firmware, by the name that a reader knows it by."""
    driver = node.driver
    found = {
        "libgdrapi": node.library and node.library.version,
        "gdrdrv": "not loaded" if driver.loaded is False else driver.release or driver.version,
        "NVIDIA driver": node.nvidia_driver,
        "NVIDIA module": node.nvidia_module,
        "CUDA": node.cuda_version,
        "Kernel": node.kernel,
        "BIOS": node.bios,
        "VBIOS": ", ".join(sorted({gpu.vbios for gpu in node.gpus if gpu.vbios})),
    }
    return {name: version or UNKNOWN for name, version in found.items()}


def cluster_uuids(node: NodeFacts) -> list[str]:
    fabrics = [gpu.fabric for gpu in node.gpus if gpu.fabric]
    return sorted({fabric.cluster_uuid.lower() for fabric in fabrics if fabric.cluster_uuid})
