# Set your images here, then `kubectl apply -k k8s`. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ringfence
resources:
  - base
  - ../monitoring
# To retrain on GPUs, before the first apply:
# components:
#   - gpu
images:
  - {name: ringfence-serve, newName: ringfence-serve, newTag: 0.1.0}
  - {name: ringfence-train, newName: ringfence-train, newTag: 0.1.0}
  - {name: ringfence-mlflow, newName: ringfence-mlflow, newTag: 0.1.0}
