"""A Ray cluster on loopback, whose nodes each have a cache of their own. Run as a script.

It prints its address, then kills the node whose name it reads, and ends with its input.
"""

import os
import sys

from harness.runner.cluster import keep_on_loopback

keep_on_loopback()

from ray.cluster_utils import Cluster  # noqa: E402

cluster = Cluster()
try:
    nodes = {}
    for name in ("head", "second"):
        os.environ["HARNESS_CACHE"] = os.path.join(sys.argv[1], name)  # noqa: PTH118
        options = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}
        nodes[name] = cluster.add_node(node_ip_address="127.0.0.1", **options)
    print(cluster.address, flush=True)
    for line in sys.stdin:
        cluster.remove_node(nodes[line.strip()], allow_graceful=False)
        print("killed", flush=True)
finally:
    cluster.shutdown()
