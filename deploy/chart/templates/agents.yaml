{{- range $key, $own := .Values.agents }}
{{- $agent := mergeOverwrite (deepCopy $.Values.defaults) $own }}
{{- $name := printf "%s-%s" $.Release.Name $key }}
{{- if gt (len $name) 52 }}
{{- fail (printf "%s is longer than the 52 characters that a StatefulSet's name may have" $name) }}
{{- end }}
{{- $labels := include "lnk.labels" (dict "release" $.Release.Name "agent" $key) }}
{{- $settings := toJson $agent.settings }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
data:
  settings.json: {{ toJson $settings }}
---
# A StatefulSet, unlike a Deployment, never starts a pod before the old one is gone.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ ternary 0 1 $agent.stopped }}
  serviceName: {{ $name }}
  # Otherwise a pod that bad settings keep from being ready is never replaced.
  podManagementPolicy: Parallel
  revisionHistoryLimit: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [{{ $agent.volume.accessMode }}]
        {{- with $agent.volume.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $agent.volume.size }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        # Settings are applied at a start, so new ones need a new pod.
        checksum/settings: {{ sha256sum $settings | quote }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote $.Values.metrics.port }}
        {{- with $agent.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # Otherwise each start opens every private file to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $field, $value := pick $agent "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: {{ required "set `image` to one that scripts/image built" $.Values.image | quote }}
          args:
            - --settings=/etc/lnk/chart/settings.json
            - {{ printf "--metrics=%s:%v" $.Values.metrics.host $.Values.metrics.port | quote }}
          {{- if or $agent.env $agent.secrets }}
          env:
            {{- range $variable, $value := $agent.env }}
            - name: {{ quote $variable }}
              # Kubernetes would expand $(NAME).
              value: {{ replace "$" "$$" $value | toJson }}
            {{- end }}
            {{- range $variable, $_ := $agent.secrets }}
            - name: {{ $variable }}_FILE
              value: /run/secrets/lnk/{{ $variable }}
            {{- end }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources: {{ toJson $agent.resources }}
          ports:
            - name: metrics
              containerPort: {{ $.Values.metrics.port }}
          # A first start may install the agent's programs.
          startupProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            - { name: keys, mountPath: /run/lnk }
            - { name: settings, mountPath: /etc/lnk/chart, readOnly: true }
            {{- if $agent.secrets }}
            - { name: secrets, mountPath: /run/secrets/lnk, readOnly: true }
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        # Link's store of secrets, which must reach no disk.
        - name: keys
          emptyDir: { medium: Memory }
        - name: settings
          configMap:
            name: {{ $name }}
        {{- with $agent.secrets }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $variable, $secret := . }}
              - secret:
                  name: {{ quote $secret.name }}
                  items:
                    - key: {{ default $variable $secret.key | quote }}
                      path: {{ quote $variable }}
              {{- end }}
        {{- end }}
{{- end }}
