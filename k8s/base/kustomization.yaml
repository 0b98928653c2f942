apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - service.yaml
  - redis.yaml
  - mlflow.yaml
  - training.yaml
  - prometheus.yaml
  - grafana.yaml
  - network.yaml
