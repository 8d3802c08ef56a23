config:
  pulumi-dask:team:
    name: local
    jobs:
      squares:
        image: ghcr.io/dask/dask:2026.8.0
        resources: {cpu: 50m, memory: 512Mi}
        entrypoint: python squares.py 100
        runtimeEnv: {workingDir: code}
        wait: true
