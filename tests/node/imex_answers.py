import json


def domain(status="UP", peer="READY", connection="CONNECTED", version="580.0.0", hosts=("192.0.2.1", "192.0.2.2")):
    """What `nvidia-imex-ctl -N -j` prints on the first of two nodes."""
    connections = {"0": {"host": hosts[0], "status": "CONNECTED"}, "1": {"host": hosts[1], "status": connection}}
    own = {"host": hosts[0], "status": "READY", "version": "580.0.0", "connections": connections}
    other = {"host": hosts[1], "status": peer, "version": version if peer == "READY" else "", "connections": {}}
    return json.dumps({"nodes": {"0": own, "1": other}, "timestamp": "1/2/2026 03:04:05.678", "status": status})
