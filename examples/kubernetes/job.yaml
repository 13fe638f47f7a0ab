# Test one node. Build the image from ../container/Containerfile, push it, and put its name below.
#
#   kubectl apply -f job.yaml
#   kubectl logs -f job/gdrcopy
#
# The pod needs /dev/gdrdrv. With NVIDIA's container toolkit, NVIDIA_GDRCOPY=enabled is the usual way to get it.
# Where that is not enough, the run fails, and names the cause.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gdrcopy-policy
data:
  policy.toml: |
    [require]
    hardware = true
    backend = "gdrdrv"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gdrcopy-reports
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: gdrcopy
spec:
  activeDeadlineSeconds: 1800
  # Only an inconclusive run is tried again. A failure that passed on another node would hide the bad one.
  backoffLimit: 2
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes:
          containerName: gdrcopy
          operator: NotIn
          values: [2, 5, 75]
  template:
    spec:
      restartPolicy: Never
      # To choose the node:
      # nodeSelector:
      #   kubernetes.io/hostname: NODE
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
      containers:
        - name: gdrcopy
          image: pytest-gdrcopy:latest
          args:
            - --gdr-policy=/policy/policy.toml
            - --gdr-report=/results/$(NODE_NAME)
          env:
            - name: NVIDIA_GDRCOPY
              value: enabled
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            limits:
              nvidia.com/gpu: 1 # raise it to the node's count to test them all
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: policy
              mountPath: /policy
            - name: results
              mountPath: /results
      volumes:
        - name: policy
          configMap:
            name: gdrcopy-policy
        - name: results
          persistentVolumeClaim:
            claimName: gdrcopy-reports
