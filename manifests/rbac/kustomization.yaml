# The roles of a run that is confined to the namespace gpucert. manifests/nightly builds on them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaced.yaml
  - priority-classes.yaml
