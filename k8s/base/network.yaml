# Pods may call only DNS and each other, and each accepts only the callers that are named below.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{podSelector: {}}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: service
spec:
  podSelector: {matchLabels: {app: service}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: prometheus}}
        - namespaceSelector: {matchLabels: {ringfence-client: "true"}}
      ports: [{port: 8000}]
---
# MLflow has no login, so this is all that guards the champion.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis-and-mlflow
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [redis, mlflow]}]
  ingress:
    - from:
        - podSelector: {matchLabels: {app: service}}
        - podSelector: {matchLabels: {app: training}}
      ports: [{port: 6379}, {port: 5000}]
---
# Ranks connect to each other on ports that they choose as they start.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: training
spec:
  podSelector: {matchLabels: {app: training}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: training}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prometheus
spec:
  podSelector: {matchLabels: {app: prometheus}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: grafana}}
      ports: [{port: 9090}]
