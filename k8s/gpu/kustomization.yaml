# Retrains on two GPUs of one node, and lets several nodes share the home, as ../train-job needs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: retrain.yaml
  - path: home.yaml
