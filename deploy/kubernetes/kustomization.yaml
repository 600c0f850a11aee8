# These manifests run the filter in a dedicated namespace, which it shares with its sandboxes.
# docs/guides/kubernetes.md says how to use them.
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
    newName: sandstile # Set this to where you pushed the image that deploy/Dockerfile builds.
    newTag: latest
