# Runs the suite once on every GPU node. kubernetes.sh starts it, gathers the records and ends it.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cuconform
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: cuconform }
  template:
    metadata:
      labels: { app.kubernetes.io/name: cuconform }
      # This gives the GPUs where the Operator's NRI plugin stands in for its runtime class.
      annotations: { nvidia.cdi.k8s.io/container.suite: management.nvidia.com/gpu=all }
    spec:
      # The label and the runtime class are those of NVIDIA's GPU Operator.
      nodeSelector: { nvidia.com/gpu.present: "true" }
      runtimeClassName: nvidia
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists }
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      # An init container runs once. Its log is the records, so no shared storage is needed.
      # It exits 0 whatever the verdict, or else it would be started again.
      initContainers:
        - name: suite
          image: cuconform
          command:
            - sh
            - -c
            - |
              mkdir -p /tmp/records
              /opt/cuconform/bin/cuconform run --device all --out /tmp/records "$@" \
                >/tmp/records/run.log 2>&1
              tar -czf - -C /tmp/records . | base64
            - suite
          # Further flags of `cuconform run`.
          args: []
          env:
            - name: CUCONFORM_NODE
              valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
            # Nodes differ in their number of GPUs, so no request could name them all.
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      # It keeps the pod, and with it the log, until that has been read.
      containers:
        - name: done
          image: cuconform
          command: [sleep, infinity]
          securityContext: *confined
      volumes:
        - { name: scratch, emptyDir: {} }
