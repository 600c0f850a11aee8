apiVersion: v1
kind: Namespace
metadata:
  name: sandstile
  labels:
    # Among other things, this level forbids hostNetwork, which would escape the NetworkPolicies.
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
