apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: runout
spec:
  # One for each address in RUNOUT_PEERS.
  replicas: 3
  serviceName: runout-peers
  # The processes start together, and all need the same version and fleet file: a rolling update would mix them.
  podManagementPolicy: Parallel
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app.kubernetes.io/name: runout
  template:
    metadata:
      labels:
        app.kubernetes.io/name: runout
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # SIGTERM drains and commits, and a failed store request is retried for 60 s.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      # Otherwise the Services add RUNOUT_* variables of their own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: runout
          image: runout-fleet
          command: [supervise.sh, runout]
          args:
            - stream
            - --fleet=/etc/runout/fleet.toml
            - --out=$(OUT)
            - --workers=2
            - --listen=0.0.0.0:8080
          envFrom:
            - configMapRef:
                name: runout
            - secretRef:
                name: runout
          env:
            # Also selects the log format of supervise.sh.
            - name: RUNOUT_LOG
              value: json
            - name: RUNOUT_PROCESS
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # A pod's full name is in its /etc/hosts, so it can bind it before DNS has caught up.
            - name: DOMAIN
              value: runout-peers.$(NAMESPACE).svc.cluster.local
            - name: RUNOUT_PEERS
              value: runout-0.$(DOMAIN):2101,runout-1.$(DOMAIN):2101,runout-2.$(DOMAIN):2101
          ports:
            - { name: http, containerPort: 8080 }
            - { name: peers, containerPort: 2101 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          # For a frozen process. Over ten minutes, so that the kubelet's back-off starts afresh.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 22
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: {}
