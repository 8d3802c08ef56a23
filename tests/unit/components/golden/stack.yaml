pulumi-dask:secrets: {token: not-a-real-one}
pulumi-dask:platform:
  operator: {image: "example.com/operator:1"}
  kueue: {install: false}
  priorities: {high: 100}
  clusterQueues:
    shared: {quotas: [{nominal: {cpu: 8, memory: 32Gi}}]}
  teams:
    t: {clusterQueue: shared, members: {groups: [t]}}
pulumi-dask:team:
  name: t
  defaults: {image: "ghcr.io/dask/dask:2026.8.0", resources: {cpu: 1, memory: 2Gi}}
  clusters:
    shared: {autoscaler: {minimum: 1, maximum: 20}, runtimeEnv: {workingDir: code}, idleTimeoutSeconds: 600}
  jobs:
    train:
      entrypoint: python train.py
      runtimeEnv: {workingDir: code, pip: [xgboost], env: {TOKEN: {secret: token}}}
      priority: high
      cleanup: {ttlSeconds: 60}
      workers: {replicas: 8, minReplicas: 2}
      additionalWorkerGroups:
        gpu: {resources: {gpu: 1}, daskResources: {GPU: 1}, shmSize: 1Gi, autoscaler: {maximum: 2}}
      wait: true
    report: {cluster: shared, entrypoint: python -m report, schedule: {cron: "@daily", timeZone: UTC}, rerun: 1}
