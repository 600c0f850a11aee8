# This example runs one sandbox. Create its session's Secret first: see docs/guides/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandstile

resources:
  - job.yaml

images:
  - name: sandstile
    newName: sandstile # Set this to where you pushed the image that deploy/Dockerfile builds.
    newTag: latest
