# SPDX-License-Identifier: MIT
#
# On each node, saves the minute around slow requests in /var/lib/asp-record, in at most 1 GiB.
# No image is published: build one with the Containerfile, and put its name below.
apiVersion: v1
kind: Namespace
metadata:
  name: asp
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: asp-record
  namespace: asp
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: asp-record
  template:
    metadata:
      labels:
        app.kubernetes.io/name: asp-record
    spec:
      hostPID: true # asp names no process outside its PID namespace
      hostNetwork: true # for the node's interfaces and TCP counters; asp opens no port
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: asp-record
          image: registry.example/asp:1
          command: [/asp, record]
          args: [--keep, 1m, --save-on, slow-requests, -o, /var/lib/asp-record/]
          # No limit on CPU: a throttled asp loses events just when the node is busy.
          resources:
            requests:
              cpu: 50m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # SYS_ADMIN is only for kernel.perf_event_paranoid above 2, as on Debian and Ubuntu.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, SYS_ADMIN]
            # The runtimes' own profiles keep a container from reading the others' processes.
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: saves, mountPath: /var/lib/asp-record}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: saves
          hostPath: {path: /var/lib/asp-record, type: DirectoryOrCreate}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: Directory}
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
