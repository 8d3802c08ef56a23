"""The operator. `planning` decides, from `observed` objects and `manifests`; the rest carries plans out."""
