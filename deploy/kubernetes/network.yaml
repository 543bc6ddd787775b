apiVersion: v1
kind: Service
metadata:
  name: runout-peers
spec:
  clusterIP: None
  # No process is ready until it has found the others by name.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: runout
  ports:
    - { name: peers, port: 2101 }
---
apiVersion: v1
kind: Service
metadata:
  name: runout
spec:
  # /readyz fails during a broker outage, and the dashboard must stay reachable.
  publishNotReadyAddresses: true
  # Only process 0 has the dashboard's data.
  selector:
    statefulset.kubernetes.io/pod-name: runout-0
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: runout
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: runout
  policyTypes: [Ingress]
  ingress:
    # Peer connections are authenticated and encrypted; this rule also blocks connection attempts from other pods.
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: runout
      ports:
        - port: 2101
    # The dashboard API requires its token; the probes and metrics are open.
    - ports:
        - port: 8080
