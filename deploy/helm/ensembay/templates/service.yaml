apiVersion: v1
kind: Service
{{ include "ensembay.metadata" . }}
spec:
  {{- if .Values.service.headless }}
  clusterIP: None
  {{- end }}
  selector: {{- include "ensembay.labels" . | nindent 4 }}
  ports:
    - { name: http, port: 8000, targetPort: http }
    - { name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c }
    - { name: metrics, port: 8002, targetPort: metrics }
    {{- if .Values.web.enabled }}
    - { name: web, port: 8080, targetPort: web }
    {{- end }}
