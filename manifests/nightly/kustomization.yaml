# Nightly certification: set the image, edit gpucert.yaml, then `kubectl apply -k manifests/nightly`.
# With the GPU Operator, apply ../rbac/operands.yaml too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../rbac
  - cronjob.yaml
  - volume.yaml
images:
  - name: gpucert
    newName: registry.example.com/gpucert
    newTag: "1"
configMapGenerator:
  - name: gpucert-nightly
    namespace: gpucert
    files:
      - gpucert.yaml
      # - baseline.yaml
