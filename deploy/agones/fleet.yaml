apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: tickwire-game
spec:
  # No `replicas`: the autoscaler owns that number.
  scheduling: Packed
  template:
    spec:
      ports:
        - name: game
          portPolicy: Dynamic
          containerPort: 7777
          protocol: UDP # one port serves both transports
      health:
        initialDelaySeconds: 15 # the game must have begun to poll by then
        periodSeconds: 5
        failureThreshold: 3
      counters:
        players:
          count: 0
          capacity: 16 # the same as --max-peers
      template:
        metadata:
          annotations:
            prometheus.io/scrape: "true"
            prometheus.io/port: "7778"
        spec:
          terminationGracePeriodSeconds: 30 # drain_timeout, and time for the goodbyes
          containers:
            - name: game
              image: tickwire:local
              command: [python, /app/server.py]
              args:
                - --keys=/etc/tickwire/keys.json
                - --listen=:7777
                - --max-peers=16
                - --metrics-host=0.0.0.0
                - --metrics-port=7778
              resources:
                requests: { cpu: 250m, memory: 128Mi }
                limits: { memory: 512Mi }
              securityContext:
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
                seccompProfile: { type: RuntimeDefault }
              volumeMounts:
                - { name: token-keys, mountPath: /etc/tickwire, readOnly: true }
          volumes:
            - name: token-keys
              configMap: { name: tickwire-token-keys }
