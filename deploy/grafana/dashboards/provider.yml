apiVersion: 1
providers:
  - {name: txmesh, type: file, options: {path: /etc/grafana/provisioning/dashboards}}
