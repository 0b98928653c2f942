# These files as ConfigMaps, for k8s/. Their names carry a hash, so a change restarts the pod that reads them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: prometheus
    files: [prometheus.yml, alerts.yml]
  - name: grafana
    files:
      - grafana/grafana.ini
      - grafana/provisioning/datasources/prometheus.yml
      - grafana/provisioning/dashboards/folder.yml
      - grafana/dashboards/ringfence.json
