# One sandbox. It needs the Secret of its session first: see docs/guides/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sandstile

resources:
  - job.yaml

images:
  - name: sandstile
    newName: sandstile # where you pushed the image of deploy/Dockerfile
    newTag: latest
