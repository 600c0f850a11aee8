apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandstile
  labels: {app.kubernetes.io/name: sandstile}
spec:
  # Only one server can use a state folder at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: sandstile}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandstile}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # Otherwise each start would make the CA's key readable by the group.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandstile
          image: sandstile
          imagePullPolicy: IfNotPresent
          args: [serve, --config, /etc/sandstile/config.yaml]
          env:
            # The state is in a subfolder, because root owns the volume's top folder and the server could not make it private.
            - {name: SANDSTILE_STATE, value: /var/lib/sandstile/state}
          ports:
            - {name: proxy, containerPort: 3128}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150 # Migrating a large database takes time.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            exec:
              command: [sandstile, health]
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # The server stays within limits.total_memory, 512 MiB by default. The rest is for the
            # system's socket buffers. Raise the two together.
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/sandstile}
            - {name: config, mountPath: /etc/sandstile, readOnly: true}
            - {name: credentials, mountPath: /run/secrets/sandstile, readOnly: true}
            - {name: tmp, mountPath: /tmp} # for SQLite's large sorts
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: sandstile-state}
        - name: config
          configMap: {name: sandstile}
        - name: credentials
          secret: {secretName: sandstile-credentials, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
