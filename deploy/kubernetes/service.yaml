apiVersion: v1
kind: Service
metadata:
  name: sandstile
  labels: {app.kubernetes.io/name: sandstile}
spec:
  selector: {app.kubernetes.io/name: sandstile}
  ports:
    - {name: proxy, port: 3128, targetPort: proxy}
