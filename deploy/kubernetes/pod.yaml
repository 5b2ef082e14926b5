# An example for a pool's `template`, which meets the restricted Pod Security Standard. allot adds the
# name, the image, the command, the token and the pool's shape.
apiVersion: v1
kind: Pod
spec:
  # Longer than tasks get between SIGTERM and SIGKILL.
  terminationGracePeriodSeconds: 60
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
  # nodeSelector:
  #   nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB
  securityContext:
    # The Containerfile's user. Name it in the pool's `run_as`.
    runAsUser: 10000
    runAsNonRoot: true
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: agent
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
      volumeMounts:
        - { name: shared-memory, mountPath: /dev/shm }
        # A task starts in the folder that it was submitted from.
        # - { name: work, mountPath: /work }
  volumes:
    # Data loaders need more than a container's usual 64 MiB.
    - { name: shared-memory, emptyDir: { medium: Memory } }
    # - { name: work, persistentVolumeClaim: { claimName: work } }
