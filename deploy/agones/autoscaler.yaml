apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata:
  name: tickwire-game
spec:
  fleetName: tickwire-game
  policy:
    type: Buffer
    buffer:
      bufferSize: 2 # servers kept Ready, beyond those with a match
      minReplicas: 2
      maxReplicas: 100
  sync:
    type: FixedInterval
    fixedInterval:
      seconds: 10
