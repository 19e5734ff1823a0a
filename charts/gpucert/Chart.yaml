apiVersion: v2
name: gpucert
description: Tells whether every GPU of the cluster works and, if not, which node and layer broke
type: application
version: 0.1.0
kubeVersion: ">=1.29.0-0"
