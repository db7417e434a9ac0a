apiVersion: apps/v1
kind: Deployment
metadata:
  name: citewell-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app: citewell-worker }
  template:
    metadata:
      labels: { app: citewell-worker }
    spec:
      containers:
        - name: citewell
          image: citewell
          args: [worker]
          livenessProbe:
            exec: { command: [citewell, worker, --check] }
            initialDelaySeconds: 30
            periodSeconds: 60
            timeoutSeconds: 20
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 3Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: citewell-interactive-worker
spec:
  replicas: 1
  selector:
    matchLabels: { app: citewell-interactive-worker }
  template:
    metadata:
      labels: { app: citewell-interactive-worker }
    spec:
      containers:
        - name: citewell
          image: citewell
          args: [worker, --interactive, --concurrency, "32"]
          livenessProbe:
            exec: { command: [citewell, worker, --check] }
            initialDelaySeconds: 30
            periodSeconds: 60
            timeoutSeconds: 20
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 3Gi }
