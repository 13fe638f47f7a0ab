"""What only several nodes together can show, and what can go wrong with an MPI job."""

from pytest_gdrcopy.results.findings import Code, Spec

_NO_SHARING = "A job cannot share GPU memory over NVLink between this node and the others"
_SLOWEST_PACE = "A collective runs at the pace of its slowest pair"


class RackCode(Code):
    OTHER_CLIQUE = Spec(
        "rack-other-clique",
        "error",
        "the node is not in the same NVLink cluster and clique as the rest of the job",
        "nvidia-smi -q | grep -E 'CliqueId|ClusterUUID'  # on each node; use one rack's nodes, or mend its partition",
        impact="API",
        consequence=_NO_SHARING,
    )
    OTHER_CHANNEL = Spec(
        "rack-other-channel",
        "error",
        "the node lacks the IMEX channel that the rest of the job has",
        "ls -l /dev/nvidia-caps-imex-channels  # in the job, on each node; give it the same channel on all",
        impact="API",
        consequence=_NO_SHARING,
    )
    OTHER_NODE_LIST = Spec(
        "rack-other-node-list",
        "error",
        "the node's IMEX node list is not that of the rest of the job",
        "sudo systemctl restart nvidia-imex  # on the drained node, once it has a copy of a good node's node list",
        impact="API",
        consequence="IMEX daemons compare their lists when they start, and fail if these differ",
    )
    OTHER_DRIVER = Spec(
        "rack-other-driver",
        "error",
        "the node's NVIDIA driver is not that of the rest of the job",
        "cat /proc/driver/nvidia/version  # install the same driver, with its nvidia-imex, on every node",
        impact="API",
        consequence="IMEX daemons of different versions may refuse each other",
    )
    IMPORT_FAILS = Spec(
        "rack-import-fails",
        "error",
        "GPU memory cannot be shared with other nodes",
        "nvidia-imex-ctl -N; sudo tail /var/log/nvidia-imex.log  # on the node; each daemon must reach all the others",
        impact="API",
        consequence=_NO_SHARING,
    )
    WRONG_DATA = Spec(
        "rack-wrong-data",
        "error",
        "data that crosses the NVLink fabric arrives wrong",
        "nvidia-smi nvlink --errorcounters; sudo nvidia-bug-report.sh  # drain the node, and send this to its vendor",
        impact="data",
        consequence="Jobs that span this node can compute wrong results, with no error",
    )
    IMPORT_LOST = Spec(
        "rack-import-lost",
        "error",
        "memory imported from another node is lost when its exporter frees it",
        "sudo nvidia-bug-report.sh  # drain the node, and send this to NVIDIA",
        impact="isolation",
        consequence="A process can read and write memory that another node has given to a new owner",
    )
    CPU_WRITE_LOST = Spec(
        "rack-cpu-write-lost",
        "error",
        "a CPU write through GDRCopy does not reach GPUs on other nodes",
        "export NCCL_GDRCOPY_ENABLE=0 NVSHMEM_DISABLE_GDRCOPY=1  # in jobs, meanwhile; send this report to NVIDIA",
        impact="data",
        consequence="A GPU on another node can read old data after the CPU has written new",
    )
    SLOW_NODE = Spec(
        "rack-slow-node",
        "error",
        "all GPUs of the node are slow over the NVLink fabric",
        "nvidia-smi nvlink --status  # on the node; if links are down, drain it and have the tray reseated",
        impact="speed",
        consequence=_SLOWEST_PACE,
    )
    SLOW_GPU = Spec(
        "rack-slow-gpu",
        "error",
        "a GPU is slow with the other GPUs of the NVLink fabric",
        "nvidia-smi nvlink --status; nvidia-smi -q -d PERFORMANCE  # on the node: links that are down, or throttling",
        impact="speed",
        consequence=_SLOWEST_PACE,
    )
    SLOW_LINK = Spec(
        "rack-slow-link",
        "error",
        "a pair of GPUs is slow over the NVLink fabric, though each is fast with the others",
        "nvidia-smi nvlink --errorcounters  # on both nodes; then check the switch trays between them",
        impact="speed",
        consequence=_SLOWEST_PACE,
    )
    NO_PARTNER = Spec(
        "rack-no-partner",
        "inconclusive",
        "no other node could take part in a case across nodes",
        "mpirun pytest -p gdrcopy --gdr-mpi -m gdr_rack  # again, once the other nodes' findings are mended",
    )
    RANK_UNFINISHED = Spec(
        "rank-unfinished",
        "inconclusive",
        "a rank of the MPI job did not finish",
        "pytest -p gdrcopy  # on that node alone; the launcher's output tells whether the rank was killed",
    )
    RANK_WITHOUT_GPU = Spec(
        "rank-without-gpu",
        "warning",
        "a node has more ranks than GPUs",
        "nvidia-smi -L  # on the node, in case a GPU is missing; else start one rank a node, or one a GPU",
        in_verdict=True,
    )
