{{- define "ensembay.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end -}}
{{- end -}}

{{- define "ensembay.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "ensembay.metadata" -}}
metadata:
  name: {{ include "ensembay.name" . }}
  labels: {{- include "ensembay.labels" . | nindent 4 }}
{{- end -}}
