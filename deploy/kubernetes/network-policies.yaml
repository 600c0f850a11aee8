# This policy denies everything and the others only add exceptions, so a pod whose label is missing or misspelt
# has no network at all.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# A sandbox gets no DNS, because a look-up carries data out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandbox
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandbox}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: sandstile}
      ports:
        - {protocol: TCP, port: 3128}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandstile
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sandstile}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: sandbox}
      ports:
        - {protocol: TCP, port: 3128}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {protocol: TCP, port: 9464}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    # Sandstile refuses these ranges itself. This rule is a second line of defence.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
      ports:
        - {protocol: TCP}
