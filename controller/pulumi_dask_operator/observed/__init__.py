"""Read-only views of the cluster, which are all that a plan may look at."""
