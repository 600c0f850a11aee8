apiVersion: batch/v1
kind: Job
metadata:
  name: example
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 3600
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandbox} # This label allows access to the proxy's port, and to nothing else.
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Nothing listens at this name server, so a look-up fails at once instead of timing out.
      dnsPolicy: None
      dnsConfig:
        nameservers: [127.0.0.1]
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: install
          image: sandstile
          imagePullPolicy: IfNotPresent
          args: [install, /opt/sandstile]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: program, mountPath: /opt/sandstile}
      containers:
        - name: agent
          image: buildpack-deps:bookworm-curl # Any image works; it needs no support for Sandstile.
          command:
            - /opt/sandstile/sandstile
            - exec
            - --from=/run/session
            # The args run only once the filter is the pod's only way out. Each probe is an
            # address that would answer if the NetworkPolicies were not enforced.
            - --verify
            - --probe=$(KUBERNETES_SERVICE_HOST):443 # the API server; with IPv6, put the variable in brackets
            - --probe=1.1.1.1:443
            - --
          args:
            - sh
            - -ec
            - |
              curl -fsS https://example.com/
              curl -fsS https://api.anthropic.com/v1/models -H "x-api-key: $ANTHROPIC_API_KEY" -H 'anthropic-version: 2023-06-01'
          env:
            - {name: HOME, value: /home/agent}
          workingDir: /home/agent
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "2", memory: 2Gi, ephemeral-storage: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: program, mountPath: /opt/sandstile, readOnly: true}
            - {name: session, mountPath: /run/session, readOnly: true}
            - {name: home, mountPath: /home/agent}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: program
          emptyDir: {}
        - name: session
          secret: {secretName: example-session, defaultMode: 0440}
        - name: home
          emptyDir: {}
        - name: tmp
          emptyDir: {}
