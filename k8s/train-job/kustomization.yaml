# One training run over several nodes: `kubectl create -k k8s/train-job`. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ringfence
resources:
  - job.yaml
images:
  - {name: ringfence-train, newName: ringfence-train, newTag: 0.1.0}
