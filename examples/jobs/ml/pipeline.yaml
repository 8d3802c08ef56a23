# yaml-language-server: $schema=../../../schemas/jobs.json
features:
  entrypoint: python features.py
  runtimeEnv: {workingDir: examples/code/ml}
  priority: low
  workers: {replicas: 2}
  cleanup: {ttlSeconds: 86400}

train:
  entrypoint: python train.py --rounds 20
  runtimeEnv: {workingDir: examples/code/ml}
  dependsOn: [features]
  priority: high
  workers: {replicas: 1}
  additionalWorkerGroups:
    gpu:
      replicas: 1
      resources: {gpu: 1}
      daskResources: {GPU: 1}
      shmSize: 256Mi
  cleanup: {keepClusterAfterFailureSeconds: 1800}
  wait: true
