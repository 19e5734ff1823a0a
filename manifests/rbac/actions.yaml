# Only for `--act`. Whoever may patch nodes can take any of them out of service.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpucert-actions
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]} # actions.condition
  - {apiGroups: [""], resources: [nodes], verbs: [patch]} # actions.quarantine and actions.admit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpucert-actions
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpucert-actions}
subjects:
  - {kind: ServiceAccount, name: gpucert, namespace: gpucert}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gpucert-actions
  namespace: default # where the Events of nodes are
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gpucert-actions
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpucert-actions}
subjects:
  - {kind: ServiceAccount, name: gpucert, namespace: gpucert}
