apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "ensembay.metadata" . }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "ensembay.labels" . | nindent 6 }}
