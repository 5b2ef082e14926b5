# All that allot's server needs for a Kubernetes pool, in a namespace of its own.
#
# Whoever may create pods in a namespace can mount its Secrets and use its service accounts, so keep
# nothing here that the server's operator should not have.
apiVersion: v1
kind: Namespace
metadata:
  name: allot
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: allot-server
  namespace: allot
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: allot-server
  namespace: allot
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, list]
  # Each agent's token. Kubernetes deletes it with its pod.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Why a pod's volumes or network are not ready. A pool also works without this.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: allot-server
  namespace: allot
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: allot-server
subjects:
  - kind: ServiceAccount
    name: allot-server
    namespace: allot
