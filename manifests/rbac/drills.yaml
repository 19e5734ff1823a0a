# Only for `--disruptive`, which changes a node's labels and deletes its operand pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpucert-drills
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpucert-drills
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpucert-drills}
subjects:
  - {kind: ServiceAccount, name: gpucert, namespace: gpucert}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpucert-drills
  namespace: gpu-operator
rules:
  - {apiGroups: [""], resources: [pods], verbs: [watch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpucert-drills
  namespace: gpu-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpucert-drills}
subjects:
  - {kind: ServiceAccount, name: gpucert, namespace: gpucert}
