"""Plain functions from validated config to Kubernetes manifests."""
