# The filter, in a namespace of its own that it shares with its sandboxes.
# docs/guides/kubernetes.md says how to use it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandstile

resources:
  - namespace.yaml
  - network-policies.yaml
  - volume.yaml
  - deployment.yaml
  - service.yaml

configMapGenerator:
  - name: sandstile
    files: [config.yaml]
    options:
      # A new name would restart the pod and cut every connection. Use `sandstile reload`.
      disableNameSuffixHash: true

images:
  - name: sandstile
    newName: sandstile # where you pushed the image of deploy/Dockerfile
    newTag: latest
