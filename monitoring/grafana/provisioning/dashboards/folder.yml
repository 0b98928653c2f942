apiVersion: 1
providers:
  - name: ringfence
    type: file
    options:
      path: /etc/grafana/dashboards
