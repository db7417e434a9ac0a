# What every Citewell pod has in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # A Service named citewell would otherwise set CITEWELL_* variables of its own.
      enableServiceLinks: false
      # Longer than CITEWELL_DRAIN_SECONDS.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # Safe from many pods at once: they take turns, and all but the first find nothing to do.
        - name: migrate
          image: citewell
          args: [migrate]
          envFrom:
            - secretRef: { name: citewell }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: citewell
          envFrom:
            - secretRef: { name: citewell }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/citewell }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
