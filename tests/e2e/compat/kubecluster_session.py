"""A user's session with dask-kubernetes' own KubeCluster. Run by test_kubecluster.py, in an environment that has it."""

import sys
import time

from dask_kubernetes.operator import KubeCluster
from distributed import Client

namespace, image = sys.argv[1:]


def wait_for_workers(client, **wanted):
    """`wanted` has the number of connected workers for each group."""
    deadline = time.monotonic() + 120
    while True:
        names = client.run_on_scheduler(lambda dask_scheduler: [w.name for w in dask_scheduler.workers.values()])
        found = {group: sum(name.startswith(f"session-{group}-") for name in names) for group in wanted}
        if found == wanted:
            return
        assert time.monotonic() < deadline, f"wanted {wanted}, found {names}"
        time.sleep(0.3)


# From outside the cluster, as on a laptop. The default commands are `dask-scheduler` and `dask-worker`.
options = {"namespace": namespace, "port_forward_cluster_ip": True, "quiet": True}
cluster = KubeCluster(name="session", image=image, n_workers=1, **options)
with Client(cluster) as client:
    wait_for_workers(client, default=1)
    print("computed", client.submit(sum, range(100)).result())

    cluster.scale(2)
    cluster.add_worker_group(name="extra", n_workers=1)
    wait_for_workers(client, default=2, extra=1)
    print("scaled")

    logs = cluster.get_logs()
    print("logs of", len(logs), "Pods:", sum("distributed." in text for text in logs.values()), "from Dask")

    cluster.scale(0)
    wait_for_workers(client, default=0, extra=1)
    cluster.delete_worker_group("extra")
    wait_for_workers(client, default=0, extra=0)

    cluster.adapt(minimum=0, maximum=1)
    print("adapted", client.submit(sum, range(10)).result(timeout=120))

with KubeCluster.from_name("session", **options) as again, Client(again) as client:
    print("reconnected", client.submit(sum, range(5)).result(timeout=120))

cluster.close()
print("closed")
