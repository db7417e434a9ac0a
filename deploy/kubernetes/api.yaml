apiVersion: apps/v1
kind: Deployment
metadata:
  name: citewell-api
spec:
  replicas: 2
  selector:
    matchLabels: { app: citewell-api }
  template:
    metadata:
      labels: { app: citewell-api }
    spec:
      containers:
        - name: citewell
          image: citewell
          args: [api, --host, 0.0.0.0]
          ports:
            - { name: http, containerPort: 8000 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: citewell
spec:
  selector: { app: citewell-api }
  ports:
    - { name: http, port: 8000, targetPort: http }
