# Needs your own Postgres and Redis, and a Secret named `citewell`. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [api.yaml, workers.yaml]
images:
  - name: citewell
    newName: registry.example.com/citewell
    newTag: 0.1.0
patches:
  - path: pod.yaml
    target: { kind: Deployment }
