"""How the node's software is installed, and what confines this process."""

import os
import re

from pytest_gdrcopy.results.facts import NodeFacts, Runtime

from .reader import Reader

# The first that is found counts: a pod can also have Docker's file.
_CONTAINER_MARKERS: dict[str, Runtime] = {
    "$APPTAINER_CONTAINER": "apptainer",
    "$SINGULARITY_CONTAINER": "apptainer",
    "/.singularity.d/runscript": "apptainer",
    "$ENROOT_PID": "enroot",
    "$KUBERNETES_SERVICE_HOST": "kubernetes",
    "/.dockerenv": "docker",
    "/run/.containerenv": "podman",
    "/run/systemd/container": "other",
    "$container": "other",
}
_CGROUPS: dict[str, Runtime] = {"kubepods": "kubernetes", "docker": "docker", "libpod": "podman", "lxc": "other"}
_VARIABLES = re.compile(
    r"CUDA_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|LD_LIBRARY_PATH|LD_PRELOAD|NVIDIA_(GDRCOPY|IMEX_CHANNELS|VISIBLE_DEVICES)"
    r"|GDRCOPY_(USE|ENABLE|LOG)\w*|(NCCL|NVSHMEM|FI|UCX)_\w*GDR_?COPY\w*|UCX_TLS"
)


def read_setup(reader: Reader, node: NodeFacts) -> None:
    setup, environment = node.setup, reader.host.environment()
    node.environment = {name: environment[name] for name in sorted(environment) if _VARIABLES.fullmatch(name)}
    node.container, setup.runtime = _container(reader)
    release = reader.fields("/etc/os-release", separator="=") or reader.fields("/usr/lib/os-release", "OS", "=")
    release = {name: value.strip("\"'") for name, value in release.items()}
    node.os = release.get("PRETTY_NAME")
    family = {release.get("ID"), *release.get("ID_LIKE", "").split()}
    setup.packages = "deb" if family & {"debian", "ubuntu"} else "rpm" if family & {"rhel", "fedora", "suse"} else None
    setup.max_map_count = reader.number("/proc/sys/vm/max_map_count")
    setup.user = os.geteuid()


def _container(reader: Reader) -> tuple[str, Runtime | None]:
    variables = {f"${name}" for name in reader.host.environment()}
    for marker, runtime in _CONTAINER_MARKERS.items():
        if marker in variables or (marker.startswith("/") and reader.text(marker) is not None):
            return marker, runtime
    cgroup = reader.text("/proc/1/cgroup") or ""
    return next(((f"cgroup {word}", runtime) for word, runtime in _CGROUPS.items() if word in cgroup), ("", None))
