{{/* These select an agent's pod, so they can never change. */}}
{{- define "lnk.labels" -}}
app.kubernetes.io/name: lnk
app.kubernetes.io/instance: {{ .release | quote }}
app.kubernetes.io/component: {{ .agent | quote }}
{{- end }}
